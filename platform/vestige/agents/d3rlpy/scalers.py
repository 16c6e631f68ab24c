"""Keep removed episodes out of an agent's scalers.

Scalers of observations and rewards are always fitted again. An action scaler mostly holds the task's declared bounds,
which a new agent should keep. But it may have been fitted, and its file does not say so.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vestige.agents.d3rlpy import Blueprint
from vestige.records.trajectories import Trajectory

FITTED = ("mean", "std", "minimum", "maximum", "return_min", "return_max")  # what scalers take from the data


def unfitted(blueprint: Blueprint, keep_bounds: bool) -> Blueprint:
    blueprint = copy.deepcopy(blueprint)
    for name in ["observation_scaler", "reward_scaler", *([] if keep_bounds else ["action_scaler"])]:
        for scaler in scalers_in(blueprint, name):
            scaler["params"] = {key: value for key, value in scaler["params"].items() if key not in FITTED}
    return blueprint


def scalers_in(blueprint: Blueprint, name: str) -> list[dict[str, Any]]:
    """A tuple observation has a scaler for each part."""
    scaler = blueprint["config"]["params"].get(name, {"params": {}})
    return scaler["params"].get("observation_scalers", [scaler])


def bounds_of(blueprint: Blueprint, scaler: str = "action_scaler") -> np.ndarray:
    """A row of minima and a row of maxima, which are empty if the scaler holds none."""
    each = [
        np.array([np.ravel(part["params"].get(end) or []) for end in ("minimum", "maximum")], np.float32)
        for part in scalers_in(blueprint, scaler)
    ]
    if len(each) > 1:  # a part of a tuple that has no bounds still has its columns
        sizes = map(math.prod, blueprint["observation_shape"])
        each = [own if own.size else np.full((2, size), np.nan) for own, size in zip(each, sizes, strict=True)]
    return np.hstack(each)


def bounds_are_declared(blueprint: Blueprint, forgotten: Sequence[Trajectory]) -> bool:
    """Whether they look typed, and none is a forgotten action. A log may hold rounded copies of what was trained on."""
    bounds = bounds_of(blueprint)
    typed = (bounds[0] == -bounds[1]).all() or (bounds == _rounded(bounds, ".3g")).all()
    if not (bounds.size and forgotten):
        return bool(typed)
    extremes = _extremes(forgotten, "actions")
    forms = ".9g", ".1g", ".2g", ".3g", ".4g", ".5g", ".6g", ".0f", ".1f", ".2f", ".3f"
    return bool(typed) and not any((extremes == _rounded(bounds, form)).any() for form in forms)


def exceeds(blueprint: Blueprint, retained: Sequence[Trajectory], column: str = "actions") -> np.ndarray:
    """Which of a scaler's bounds lie beyond all that is retained."""
    bounds = bounds_of(blueprint, f"{column.removesuffix('s')}_scaler")
    return (bounds - _extremes(retained, column)) * [[-1], [1]] > 0 if bounds.size else bounds > 0


def holds_forgotten_value(blueprint: Blueprint, forgotten: Sequence[Trajectory], kept: Sequence[Trajectory]) -> bool:
    for column in "observations", "actions":
        bounds, beyond = bounds_of(blueprint, f"{column.removesuffix('s')}_scaler"), exceeds(blueprint, kept, column)
        if beyond.any() and np.isclose(bounds, _extremes(forgotten, column), rtol=1e-3, atol=0)[beyond].any():
            return True
    return False


def _extremes(trajectories: Sequence[Trajectory], column: str) -> np.ndarray:
    rows = np.concatenate([getattr(episode, column) for episode in trajectories])
    return np.array([rows.min(0).ravel(), rows.max(0).ravel()])


def _rounded(numbers: np.ndarray, form: str) -> np.ndarray:
    return np.array([[format(one, form) for one in row] for row in numbers.tolist()], np.float32)
