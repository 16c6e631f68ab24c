"""What a defence costs and what it buys: a defended study beside its undefended twin."""

import inspect
from typing import Any

import numpy as np

from vestige.online.plan import Plan
from vestige_analysis.statistics import mean_interval

Results = dict[str, Any]
TWIN_KEYS = ("verdict", "reason", "strongest", "release", "utility", "critic", "training", "attacks")


def compare(plan: Plan, defended: Results, twin: Results) -> Results:
    ours, theirs = defended["utility"], twin["utility"]
    return {
        "twin": {key: twin[key] for key in TWIN_KEYS},
        "defense": {
            "description": " ".join(inspect.cleandoc(type(plan.defence).__doc__ or "").split()),
            "performance_loss": loss(theirs["member_returns"], ours["member_returns"]),
            "unseen_loss": loss(theirs["non_member_returns"], ours["non_member_returns"]),
            "stops_learning": twin["training"]["competent"] and not defended["training"]["competent"],
        },
    }


def loss(twin: list[float], defended: list[float]) -> Results:
    """The paper's (r − r′) / r. Each target is paired with its twin, so the interval needs two targets or more."""
    scale, gaps = abs(np.mean(twin)), np.subtract(twin, defended)
    if not scale:
        return {"mean": None, "interval": None}
    shares = gaps / scale
    return {"mean": float(shares.mean()), "interval": list(mean_interval(shares[None])) if len(gaps) > 1 else None}
