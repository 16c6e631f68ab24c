"""Show an environment's action masks beside its observations, for an agent that trained with them."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vestige_analysis.errors import UserError

OBSERVATION, MASK = "observation", "action_mask"


class WithActionMasks(gym.ObservationWrapper):
    """An action that is not allowed becomes one that is, so that random actions can play the task too."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        if not env.has_wrapper_attr("action_masks"):
            raise UserError(
                "the agent trained with action masks, and the environment has no method `action_masks`: "
                "name a wrapper that adds one with --wrapper"
            )
        mask = spaces.MultiBinary(spaces.flatdim(env.action_space))
        self.observation_space = spaces.Dict({OBSERVATION: env.observation_space, MASK: mask})

    def observation(self, observation: Any) -> dict[str, Any]:
        self._allowed = np.hstack(self.env.get_wrapper_attr("action_masks")()).astype(bool)
        # An episode's last state may allow nothing, and the critic is still asked about it.
        return {OBSERVATION: observation, MASK: np.hstack([part | ~part.any() for part in self._choices()])}

    def step(self, action: Any) -> Any:
        space: Any = self.action_space
        wanted, chosen = np.ravel(action - space.start), []
        for one, allowed in zip(wanted, self._choices(), strict=True):
            chosen.append(one if allowed[one] or not allowed.any() else np.flatnonzero(allowed)[one % allowed.sum()])
        return super().step((np.reshape(chosen, space.shape) + space.start)[()])

    def _choices(self) -> list[np.ndarray]:
        return np.split(self._allowed, np.cumsum(getattr(self.action_space, "nvec", []), dtype=int)[:-1])
