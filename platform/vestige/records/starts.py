"""Records that an agent plays: maps, seeds and files. Many seeds give one map, so content tells them apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import gymnasium as gym
import numpy as np
from minigrid.core.grid import Grid
from minigrid.minigrid_env import MiniGridEnv

from vestige.records.record_set import RecordSet
from vestige.records.seed_check import content_hash, pose_of
from vestige.records.tasks import Task
from vestige_analysis.errors import UserError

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
    def kind(self) -> str:
        return "played"

    @property
    def identity(self) -> list[str]:
        """Off the simulator, the seed also drives an episode's later chance."""
        return [one.id if self.task.family else f"{one.id} {one.seed}" for one in self.records]


def read_start(env: gym.Env, seed: int) -> Start:
    content = content_hash(env, seed)
    if isinstance(core := env.unwrapped, MiniGridEnv):
        return Start(content, seed, core.grid.encode(), pose_of(core))
    return Start(content, seed)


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
