"""What a defence costs and what it buys: a defended study beside its undefended twin."""

import inspect

import numpy as np

from vestige.workflows.study.plan import Plan
from vestige_analysis.results import Fields, Results
from vestige_analysis.stats.intervals import mean_interval

TWIN_KEYS = ("verdict", "reason", "strongest", "release", "utility", "critic", "training", "attacks")


def compare(plan: Plan, defended: Results, twin: Results) -> tuple[Fields, Fields]:
    """The twin's findings, and what the defence did to them."""
    ours, theirs = defended["utility"], twin["utility"]
    return {key: twin[key] for key in TWIN_KEYS}, {
        "description": " ".join(inspect.cleandoc(type(plan.defence).__doc__ or "").split()),
        "performance_loss": loss(theirs["member_returns"], ours["member_returns"]),
        "unseen_loss": loss(theirs["non_member_returns"], ours["non_member_returns"]),
        "stops_learning": twin["training"]["competent"] and not defended["training"]["competent"],
    }


def loss(twin: list[float], defended: list[float]) -> Fields:
    """The paper's (r − r′) / r. Each target is paired with its twin, so the interval needs two targets or more."""
    scale, gaps = abs(np.mean(twin)), np.subtract(twin, defended)
    if not scale:
        return {"mean": None, "interval": None}
    shares = gaps / scale
    return {"mean": float(shares.mean()), "interval": list(mean_interval(shares[None])) if len(gaps) > 1 else None}
