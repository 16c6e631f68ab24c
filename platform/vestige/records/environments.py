"""Batches of environments behind one interface: the compiled simulator, or Gymnasium itself."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vestige.records.observations import stacked
from vestige.records.simulator import Simulator
from vestige.records.starts import Starts


class GymnasiumBatch:
    """Numbered slots, as the simulator has them. Each plays the record of a given index, and none resets by itself."""

    def __init__(self, starts: Starts, rng: np.random.Generator) -> None:
        self._starts, self._rng, self._space = starts, rng, starts.task.action_space
        self._envs: dict[int, gym.Env] = {}

    def reset(self, slots: np.ndarray, records: np.ndarray) -> Any:
        first = []
        for slot, one in zip(slots, map(self._starts.__getitem__, records), strict=True):
            if one.file and slot in self._envs:
                self._envs.pop(slot).close()
            if slot not in self._envs:
                self._envs[slot] = self._starts.task.make(one.file)
            first.append(self._envs[slot].reset(seed=int(self._rng.integers(2**31)) if one.file else one.seed)[0])
        return stacked(first)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[Any, ...]:
        if isinstance(space := self._space, spaces.Discrete | spaces.MultiDiscrete):
            actions = actions + space.start
        else:
            actions = actions.reshape(-1, *space.shape).clip(space.low, space.high).astype(space.dtype)
        steps = [self._envs[slot].step(action)[:4] for slot, action in zip(slots, actions, strict=True)]
        seen, rewards, terminated, truncated = zip(*steps, strict=True)
        return stacked(seen), np.array(rewards, float), np.array(terminated, bool), np.array(truncated, bool)

    def close(self) -> None:
        for env in self._envs.values():
            env.close()


Environments = Simulator | GymnasiumBatch


def open_environments(starts: Starts, size: int, rng: np.random.Generator) -> Environments:
    """`rng` seeds the episodes on records that are files."""
    return Simulator(starts, size, starts.task.step_limit) if starts.task.family else GymnasiumBatch(starts, rng)
