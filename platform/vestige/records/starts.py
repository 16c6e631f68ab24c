"""Records that an agent plays: maps, seeds and files. Many seeds give one map, so content tells them apart."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.core.grid import Grid
from minigrid.minigrid_env import MiniGridEnv

from vestige.records.observations import joined
from vestige.records.record_set import RecordSet
from vestige.records.tasks import Task
from vestige_analysis.errors import UserError

FINGERPRINT_STEPS = 20
PATIENCE = 3000  # seeds in a row that bring nothing new, after which a task counts as exhausted


@dataclass(frozen=True, eq=False)
class Start:
    id: str  # a hash of the content
    seed: int  # a reset seed that produces it
    grid: np.ndarray | None = None  # MiniGrid only: (width, height, 3) codes of type, colour and state
    pose: tuple[int, int, int] | None = None  # MiniGrid only: x, y and direction at the start
    file: Path | None = None  # for a user's factory, in place of the seed
    features: np.ndarray = field(default_factory=partial(np.zeros, 0))  # only an audit fills them in


@dataclass(frozen=True, eq=False)
class Starts(RecordSet[Start]):
    task: Task = field(kw_only=True)

    @property
    def identity(self) -> list[str]:
        """Off the simulator, the seed also drives an episode's later chance."""
        return [one.id if self.task.family else f"{one.id} {one.seed}" for one in self.records]


def read_start(env: gym.Env, seed: int) -> Start:
    observation, _ = env.reset(seed=seed)
    if not isinstance(core := env.unwrapped, MiniGridEnv):
        return Start(_fingerprint(env, observation), seed)
    grid = core.grid.encode()
    pose = (int(core.agent_pos[0]), int(core.agent_pos[1]), int(core.agent_dir))
    content = repr((grid.shape, pose, core.mission)).encode() + grid.tobytes()
    return Start(hashlib.sha256(content).hexdigest(), seed, grid, pose)


def fresh_starts(env: gym.Env, rng: np.random.Generator, taken: Iterable[str] = ()) -> Iterator[Start]:
    """Records of distinct content, until the task is exhausted."""
    known, repeats = set(taken), 0
    while repeats < PATIENCE:
        record, repeats = read_start(env, int(rng.integers(2**31))), repeats + 1
        if record.id not in known:
            known.add(record.id)
            repeats = 0
            yield record


def draw_starts(task: Task, count: int, rng: np.random.Generator) -> Starts:
    """A larger count gives the same records first."""
    with task.make() as env:
        found = list(islice(fresh_starts(env, rng), count))
    if len(found) < count:
        raise UserError(
            f"{task.spec.id} has only {len(found)} distinct {'maps' if task.minigrid else 'starts'} "
            f"({PATIENCE:,} more seeds gave no other), and this study needs {count}: lower "
            "the sizes under records (and defense.public_records, if set), or choose a larger task"
        )
    return Starts(found, task=task)


def draw_map(record: Start) -> np.ndarray:
    """An RGB picture of a MiniGrid record, by MiniGrid's own renderer."""
    assert record.grid is not None and record.pose is not None
    return Grid.decode(record.grid)[0].render(16, record.pose[:2], record.pose[2])


def _fingerprint(env: gym.Env, first: Any) -> str:
    """An opaque environment's content is what it shows under one fixed sequence of actions."""
    digest = hashlib.sha256(joined(first, steps=False).tobytes())
    env.action_space.seed(0)
    for _ in range(FINGERPRINT_STEPS):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        digest.update(joined(observation, steps=False).tobytes() + np.float64(reward).tobytes())
        if terminated or truncated:
            break
    return digest.hexdigest()
