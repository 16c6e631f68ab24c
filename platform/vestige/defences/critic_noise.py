"""CriticDefense, from "Value-Based Membership Inference Attack on Actor-Critic Reinforcement Learning"."""

from typing import Any, ClassVar

import numpy as np

from vestige.agents.agent import RandomAgent
from vestige.agents.critic_defense import with_noise
from vestige.agents.ppo.recipes import Recipe
from vestige.agents.rollouts import log_episodes
from vestige.records.starts import Starts
from vestige.runtime.parts import Defence
from vestige.training.ppo.loop import Demands, PPOLoop
from vestige_analysis.errors import UserError

TRIAL_EPISODES = 5


class CriticNoise(Defence, PPOLoop):
    """CriticDefense adds noise to a share of the values, in training and in every answer of the released critic.

    Whoever holds the weights can skip the noise, and is as well off as repeat-query.
    """

    defaults: ClassVar = {"r": 0.3}
    access = "values"
    counter_attacks = ("repeat-query",)

    def changes_training(self) -> bool:
        return bool(self.settings.r)

    def demands(self) -> Demands:
        return {"recipe.bounded_critic": (True, "the modulo would turn a slightly negative value into nearly 1")}

    def prepare(self, recipe: Recipe, public: Starts, members: int, pool: int) -> None:
        if self.changes_training() and not (task := public.task).family:
            played = log_episodes(RandomAgent(task.action_space, 0), task, range(TRIAL_EPISODES))
            for value in recipe.target_return or 0, *(episode.total_reward for episode in played):
                if not 0 <= value <= 1:
                    raise UserError(
                        f"critic-noise needs returns from 0 to 1, and {task.spec.id} has {value:g}. Scale the "
                        "task's rewards, or choose another defence"
                    )

    def release_facts(self) -> dict[str, Any]:
        return self.training_facts()

    def values(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return with_noise(values, self.settings.r, rng)
