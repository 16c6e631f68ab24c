"""The offline half's record: one logged episode, identified by its content."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vestige.observations import joined
from vestige_analysis.errors import UserError


@dataclass(frozen=True, eq=False)
class Trajectory:
    """T steps in float32. `observations` has T + 1 rows if the log kept the state after the last action, else T."""

    observations: np.ndarray
    actions: np.ndarray  # (T, width); a discrete action is a whole number in one column
    rewards: np.ndarray  # (T,)
    terminated: bool

    def __len__(self) -> int:
        return len(self.actions)

    @cached_property
    def id(self) -> str:
        """The same in every format, so it leaves out the final observation, which some of them drop."""
        digest = hashlib.sha256(f"{len(self)} {self.actions.shape[1]} {self.terminated}".encode())
        for array in self.observations[: len(self)], self.actions, self.rewards:
            digest.update(array.tobytes())
        return digest.hexdigest()

    @property
    def transitions(self) -> int:
        """The steps that can be learned from: a last step that was cut off needs the state after it."""
        return len(self) - (not self.terminated and len(self.observations) == len(self))

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum(dtype=np.float64))


def identify(trajectories: Iterable[Trajectory]) -> str:
    """A hash of all that training reads from these trajectories, in this order."""
    digest = hashlib.sha256()
    for trajectory in trajectories:
        digest.update(trajectory.id.encode() + trajectory.observations[len(trajectory) :].tobytes())
    return digest.hexdigest()


def states_of(trajectories: Sequence[Trajectory]) -> np.ndarray:
    return np.concatenate([one.observations[: one.transitions].reshape(one.transitions, -1) for one in trajectories])


def checked(number: int | str, observations: Any, actions: Any, rewards: Any, terminated: object) -> Trajectory:
    """A trajectory from the columns of episode `number` as a file holds them."""
    try:
        columns = {"observations": observations, "actions": actions, "rewards": rewards}
        observations, actions, rewards = (_finite(name, joined(column)) for name, column in columns.items())
        steps = len(actions)
        if not steps:
            raise ValueError("it has no steps")
        if len(rewards) != steps or rewards.size != steps:
            raise ValueError(f"{steps} actions, but rewards of shape {rewards.shape}")
        if len(observations) - steps not in (0, 1):
            raise ValueError(f"{steps} actions need {steps} or {steps + 1} observations, not {len(observations)}")
    except (ValueError, TypeError) as error:
        raise UserError(f"episode {number}: {error}") from None
    observations = observations[:, None] if observations.ndim == 1 else observations
    return Trajectory(observations, actions.reshape(steps, -1), rewards.ravel(), bool(terminated))


def _finite(name: str, column: np.ndarray) -> np.ndarray:
    if column.dtype.kind not in "biuf" or not column.ndim:
        raise ValueError(f"{name} should hold a row of numbers for each step")
    with np.errstate(over="ignore"):
        numbers = column.astype("<f4", copy=False)
    if not np.isfinite(numbers).all():
        place = tuple(np.argwhere(~np.isfinite(numbers))[0])
        raise ValueError(f"{name} holds {column[place]} at step {place[0]}")
    return numbers
