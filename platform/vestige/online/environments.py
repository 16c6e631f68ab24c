"""Batches of environments behind one interface: the compiled simulator, or Gymnasium itself."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numba import njit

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


def distinct(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct observations, and each row's index among them.

    A few maps give few views, so a network need only run on a fraction of a batch.
    """
    flat = np.ascontiguousarray(observations).reshape(len(observations), -1)
    seen: dict[bytes, int] = {}
    rows = flat.view(f"V{flat[0].nbytes}").ravel().tolist()
    index = np.array([seen.setdefault(row, len(seen)) for row in rows])
    example = np.empty(len(seen), np.int64)
    example[index] = np.arange(len(index))
    return observations[example], index


@njit(cache=True)
def _fnv(rows: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(rows), np.uint64)
    for number, row in enumerate(rows):
        state = np.uint64(0xCBF29CE484222325)
        for byte in row:
            state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[number] = state
    return hashes


def view_hashes(observations: np.ndarray) -> np.ndarray:
    """A 64-bit FNV-1a hash of each observation, to recognise a view in another batch."""
    return _fnv(np.ascontiguousarray(observations).reshape(len(observations), -1).view(np.uint8)).view(np.int64)
