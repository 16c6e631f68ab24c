"""An agent's records as the one Gymnasium environment that RLlib's runners expect."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vestige.agents.ppo.policies import Categorical, policy_for
from vestige.records.environments import Environments, open_environments

SLOT = np.zeros(1, int)


class OnRecords(gym.Env):
    """Each episode is on a random record. Its actions are the policy's outputs, which may be fewer than the task's."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._records, self._recipe = config["records"], config["recipe"]
        self._policy = policy_for(task := self._records.task, self._recipe)
        self.observation_space = task.observation_space
        if isinstance(self._policy, Categorical):
            self.action_space = spaces.Discrete(self._policy.outputs)
        else:
            self.action_space = spaces.flatten_space(task.action_space)
        self._played: Environments | None = None
        self._returns: list[float] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._played = self._played or open_environments(self._records, 1, self.np_random)
        self._earned = 0.0
        return self._played.reset(SLOT, self.np_random.integers(len(self._records), size=1))[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        assert self._played
        seen, rewards, terminated, truncated = self._played.step(SLOT, self._policy.for_task(np.array([action])))
        self._earned += rewards[0]
        if ended := bool(terminated[0] or truncated[0]):
            self._returns.append(self._earned)
        # RLlib bootstraps every truncated episode, so a time-out that the recipe counts as an end terminates.
        goes_on = bool(self._recipe.returns.continues(terminated, truncated)[0])
        return seen[0], float(rewards[0]), not goes_on, ended and goes_on, {}

    def take_returns(self) -> list[float]:
        """Of the episodes that ended since the last call."""
        returns, self._returns = self._returns, []
        return returns

    def close(self) -> None:
        if self._played:
            self._played.close()
