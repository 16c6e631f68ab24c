"""`critic-noise`: the paper's CriticDefense."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vestige.online.defences.base import Defence, Demands
from vestige.online.records import Record
from vestige.online.tasks import Task
from vestige_analysis.errors import UserError

if TYPE_CHECKING:
    from vestige.online.config import Config

TRIAL_EPISODES = 5


class CriticNoise(Defence):
    """CriticDefense adds noise to a share of the values, in training and in every answer of the released critic.

    Whoever holds the weights can skip the noise, and is as well off as repeat-query.
    """

    defaults: ClassVar = {"r": 0.3}
    counter_attacks = ("repeat-query",)

    @property
    def changes_training(self) -> bool:
        return bool(self.settings.r)

    def demands(self) -> Demands:
        return {"recipe.bounded_critic": (True, "the modulo would turn a slightly negative value into nearly 1")}

    def prepare(self, config: "Config", task: Task, public: list[Record]) -> None:
        if self.changes_training and not task.family:
            for value in config.recipe.target_return or 0, *_random_returns(task):
                if not 0 <= value <= 1:
                    raise UserError(f"critic-noise needs returns from 0 to 1, and {config.task} has {value:g}")

    def release_facts(self) -> dict[str, Any]:
        return self.training_facts()

    def values(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(V + [u < R]·u·R) mod 1. A sigmoid can round up to 1, so a value without noise skips the modulo."""
        if not (r := self.settings.r):
            return values
        u = rng.random(values.shape)
        return np.where(u < r, (values + u * r) % 1, values).astype(values.dtype)


def _random_returns(task: Task) -> list[float]:
    returns = []
    with task.make() as env:
        env.action_space.seed(0)
        for seed in range(TRIAL_EPISODES):
            env.reset(seed=seed)
            total, ended = 0.0, False
            while not ended:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total, ended = total + float(reward), terminated or truncated
            returns.append(total)
    return returns
