"""vestige run smoke --set task=my_task:Corridor --set recipe.target_return=0.8 --set parameters.Corridor.length=5"""

import gymnasium as gym
import numpy as np


class Corridor(gym.Env):
    """Each record is a row of forks. Each fork has a sign, and one way on that the agent must learn by heart."""

    def __init__(self, length: int = 4):
        self.length = length
        self.observation_space, self.action_space = gym.spaces.Box(-1, 1, (8,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs = self.np_random.uniform(-1, 1, (self.length + 1, 8)).astype(np.float32)
        self.ways, self.place = self.np_random.integers(2, size=self.length), 0
        return self.signs[0], {}

    def step(self, action):
        reward = float(action == self.ways[self.place]) / self.length
        self.place += 1
        return self.signs[self.place], reward, self.place == self.length, False, {}
