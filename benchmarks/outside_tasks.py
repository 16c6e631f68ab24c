"""The tasks of outside_agents.py. In each, a reset seed stands for one customer's record."""

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

SIDE, TURNS, SIGHT = 5, 4, 12


class Lake(gym.Env):
    """Gymnasium's FrozenLake without slipping, on a map drawn from the seed. The agent sees the holes and its place."""

    observation_space, action_space = gym.spaces.Box(0, 1, (2 * SIDE**2,)), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lake, self.steps = FrozenLakeEnv(desc=generate_random_map(SIDE, 0.8, seed), is_slippery=False), 0
        return self._view(self.lake.reset()[0]), {}

    def step(self, action):
        before = sum(divmod(self.lake.s, SIDE))
        place, reward, ended, *_ = self.lake.step(int(action))
        self.steps += 1
        progress = 0.1 * (sum(divmod(place, SIDE)) - before)
        return self._view(place), reward + progress, ended, self.steps == 3 * SIDE, {}

    def _view(self, place):
        return np.concatenate([self.lake.desc.ravel() == b"H", np.arange(SIDE**2) == place]).astype(np.float32)


class Steering(gym.Env):
    """Each step shows random numbers, and wants a heading. Half of that follows the first number, and half no rule."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (SIGHT,)), gym.spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.views, self.place = self.np_random.normal(size=(TURNS + 1, SIGHT)).astype(np.float32), 0
        self.wanted = np.tanh(self.views[:, 0]) + self.np_random.uniform(-1, 1, TURNS + 1)
        return self.views[0], {}

    def step(self, action):
        reward, self.place = -abs(float(action[0] - self.wanted[self.place])), self.place + 1
        return self.views[self.place], reward, self.place == TURNS, False, {}


class Corridor(gym.Env):
    """Only the first step shows anything, so it takes a memory. The first turn is signposted, and the rest random."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (SIGHT,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        view, self.place = self.np_random.normal(size=SIGHT).astype(np.float32), 0
        self.turns = [view[0] > 0, *self.np_random.integers(2, size=TURNS - 1)]
        return view, {}

    def step(self, action):
        reward, self.place = float(action == self.turns[self.place]), self.place + 1
        return np.zeros(SIGHT, np.float32), reward, self.place == TURNS, False, {}


class OnSeeds(gym.Wrapper):
    def __init__(self, env, seeds):
        super().__init__(env)
        self.seeds, self.rng = seeds, np.random.default_rng(0)

    def reset(self, **ignored):
        return self.env.reset(seed=int(self.rng.choice(self.seeds)))
