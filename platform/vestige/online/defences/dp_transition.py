"""`dp-sgd` with `unit: transition`: DP-SGD as the CriticAttack paper uses it."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vestige.online.defences.accounting import Schedule
from vestige.online.defences.base import Batch, Defence, Demands
from vestige.online.records import Record
from vestige.online.tasks import Task

if TYPE_CHECKING:
    from vestige.online.config import Config
    from vestige.online.learner import Gradients, PPOLearner

CURVE = np.geomspace(0.5, 20, 12)  # noise multipliers
LEAST_MULTIPLIER = 0.01  # below it the accountant's sums overflow, and ε is in the thousands


class TransitionDP(Defence):
    """DP-SGD clips each transition's gradient and adds noise to their sum."""

    defaults: ClassVar = {"unit": "transition", "sigma": 0.2, "epsilon": None, "delta": 1e-4, "clip": 0.2}

    def demands(self) -> Demands:
        return {"device": ("cpu", "clipping each row is written for the CPU")}

    def prepare(self, config: "Config", task: Task, public: list[Record]) -> None:
        recipe, settings = config.recipe, self.settings
        assert settings.clip and settings.delta
        steps = recipe.epochs * math.ceil(recipe.frames_per_round / recipe.minibatch)
        self._round, self._clip = (
            Schedule(recipe.minibatch / recipe.frames_per_round, steps, settings.delta),
            settings.clip,
        )
        self._sigma = self._clip * self._round.multiplier(settings.epsilon) if settings.epsilon else settings.sigma or 0

    def privacy(self) -> dict[str, Any]:
        multiplier = self._sigma / self._clip
        return {
            "epsilon": self._round.epsilon(multiplier) if multiplier >= LEAST_MULTIPLIER else None,
            "delta": self._round.delta,
            "unit": "transition",
            "sigma": self._sigma,
            "guarantee": False,
            "caveat": "This is the paper's nominal ε, for one transition in one round. A map gives many transitions "
            "in every round, so it says nothing useful about a map.",
            "curve": {"sigma": (self._clip * CURVE).tolist(), "epsilon": [self._round.epsilon(m) for m in CURVE]},
        }

    def gradients(self, learner: "PPOLearner", columns: Batch) -> Iterator["Gradients"]:
        total = learner.network.gradient
        for batch in learner.minibatches(columns):
            rows = self.sum_clipped(learner, batch)
            total += self._sigma * learner.rng.standard_normal(len(total), np.float32)
            total /= rows
            yield learner.network_gradient()

    def sum_clipped(self, learner: "PPOLearner", batch: Batch) -> int:
        """Leave the sum of the rows' clipped gradients in the learner's network, and count the rows."""
        from vestige.online.module import FEATURES, VIEW_INDEX

        rows = len(batch[VIEW_INDEX])
        answers = learner.network.forward(batch[FEATURES][batch[VIEW_INDEX]])
        output_slopes, value_slopes = learner.slopes(batch | {VIEW_INDEX: np.arange(rows)}, *answers)
        learner.network.clipped_backward(rows * output_slopes, rows * value_slopes, self._clip)  # the loss is a mean
        return rows
