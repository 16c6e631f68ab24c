"""Batches of environments behind one interface: the compiled simulator, or Gymnasium itself."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from vestige.online.records import Record
from vestige.online.simulator import Simulator
from vestige.online.tasks import Task


class Environments(Protocol):
    """Numbered slots that can be reset only to the records they were opened with."""

    def reset(self, slots: np.ndarray, records: np.ndarray) -> np.ndarray:
        """Start the record of each given index in its slot, and return the observations."""

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Observations, rewards, terminated and truncated for the given slots. None resets by itself."""

    def close(self) -> None: ...


def open_environments(task: Task, records: Sequence[Record], size: int) -> Environments:
    if task.family:
        return Simulator(records, size, task.step_limit)
    return GymnasiumBatch(task, records, size)


class GymnasiumBatch:
    def __init__(self, task: Task, records: Sequence[Record], size: int) -> None:
        self._envs = [task.make() for _ in range(size)]
        self._seeds = [record.seed for record in records]
        self._space = task.action_space

    def reset(self, slots: np.ndarray, records: np.ndarray) -> np.ndarray:
        pairs = zip(slots, records, strict=True)
        return np.array([self._envs[slot].reset(seed=self._seeds[record])[0] for slot, record in pairs])

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        pairs = zip(slots, actions, strict=True)
        steps = [self._envs[slot].step(self._valid(action))[:4] for slot, action in pairs]
        observations, rewards, terminated, truncated = map(np.array, zip(*steps, strict=True))
        return observations, rewards.astype(np.float64), terminated.astype(bool), truncated.astype(bool)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _valid(self, action: np.ndarray) -> Any:
        space = self._space
        if isinstance(space, spaces.Discrete):
            return int(action + space.start)
        return np.clip(action.reshape(space.shape), space.low, space.high).astype(space.dtype)
