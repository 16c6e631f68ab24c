"""An attack is a function, and a declaration of what it needs to see."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vestige_analysis.errors import UserError
from vestige_analysis.signals import LEVELS, Access, Scores, Shadow, Signals

Function = Callable[..., Scores]  # of the shadows, the targets, a generator, and its own parameters


@dataclass(frozen=True)
class Attack:
    function: Function
    needs: Access
    # It may ask the critic for each value until an answer recurs, or ask about every state and read the weights.
    asks: Literal["once", "repeated", "thorough"] = "once"

    @property
    def description(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def __call__(
        self, shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator, /, **parameters: Any
    ) -> Scores:
        """The function gets only what it declared, so the report can trust the declaration."""
        allowed = [Shadow(shadow.signals.limited_to(self.needs), shadow.member) for shadow in shadows]
        scores = self.function(allowed, [target.limited_to(self.needs) for target in targets], rng, **parameters)
        if not isinstance(scores, Scores):
            raise UserError(f"it must return vestige_analysis.Scores, not {type(scores).__name__}")
        values, shape = np.asarray(scores.values, float), (len(targets), len(targets[0].returns))
        if values.shape != shape:
            raise UserError(f"its scores must have the shape (targets, records) = {shape}, not {values.shape}")
        threshold = None if scores.threshold is None else float(scores.threshold)
        if not np.isfinite(values).all() or not np.isfinite(threshold or 0):
            raise UserError("its scores and its threshold must be finite")
        return Scores(values, threshold, self.needs, self.description)


def attack(*, needs: Access) -> Callable[[Function], Attack]:
    """Declare a function of `(shadows, targets, rng)` an attack, which any workflow then runs as `module:object`.

    Args:
        needs: The most that it reads: "returns", "actions", "probabilities", "values" or "weights".

    Returns:
        A decorator. The first line of the function's docstring goes into the report.

    Example:
        @attack(needs="returns")
        def does_well(shadows, targets, rng):
            return Scores(np.array([target.returns.mean(1) for target in targets]))
    """
    if needs not in LEVELS:
        raise UserError(f"needs must be one of {', '.join(LEVELS)}, not {needs!r}")
    return lambda function: Attack(function, needs, "thorough" if needs == "weights" else "once")
