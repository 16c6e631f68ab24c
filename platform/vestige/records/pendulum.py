"""A task that is no grid: each record is one pendulum, whose mass and length are secret."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

MASSES, LENGTHS = (0.6, 1.4), (0.6, 1.4)


class SecretPendulum(PendulumEnv):
    """The seed decides the physics and nothing else. Every episode starts at rest, hanging down."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.m, self.l = self.np_random.uniform(*MASSES), self.np_random.uniform(*LENGTHS)
        self.state = np.array([np.pi, 0.0])
        return self._get_obs(), {}
