"""Log episodes of a shipped behaviour policy in the real environment."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from vestige.offline.behaviours import FOLDER, TASKS, Behaviour
from vestige.offline.datasets import minari_format
from vestige.offline.tasks import Task, open_task
from vestige.offline.trajectories import Trajectory
from vestige.seeds import stream
from vestige.settings import Count, Number, Section, Whole, validated
from vestige.store import Entry, content_key
from vestige_analysis.errors import UserError

MAX_STEPS, PART = 20_000_000, 100
COLUMNS = ("observations", "actions", "rewards")


def shipped_task(name: str) -> str:
    """`hopper` stands for Hopper-v5."""
    for task in TASKS:
        if name.lower() in (task.lower(), task.lower().partition("-")[0]):
            return task
    raise UserError(f"there is no behaviour policy for {name}; there are for {', '.join(TASKS)}")


def check_size(task: Task, episodes: int) -> None:
    if episodes * task.step_limit > MAX_STEPS:
        raise UserError(f"{episodes:,} episodes of {task.step_limit:,} steps are over the limit of {MAX_STEPS:,} steps")


def collect(task: Task, episodes: range, noise: float, seed: int) -> list[Trajectory]:
    """Each episode has its own stream, so a longer collection starts with the episodes of a shorter one."""
    behaviour, streams = Behaviour.shipped(task.spec.id), [stream(seed, episode) for episode in episodes]

    def policy(observations: np.ndarray, running: list[int]) -> np.ndarray:
        intended = np.array([behaviour.act(seen) for seen in observations])  # a batch would round by its size
        draws = [streams[episode].normal(0, noise, intended.shape[1]) for episode in running]
        return (intended + draws).clip(-1, 1)

    return task.play(policy, [int(rng.integers(2**63)) for rng in streams])


class Order(Section):
    task: str
    episodes: Count
    step_limit: Count | None = Field(le=100_000)
    noise: Number = Field(ge=0, le=10)
    seed: Whole = Field(lt=2**128)


def write_collection(settings: Mapping[str, Any], out: str | Path) -> None:
    order, folder = validated(Order, settings), Path(out).expanduser().resolve()
    task = open_task(shipped_task(order.task), order.step_limit)
    check_size(task, order.episodes)
    played = (one for part in parts(order.episodes) for one in collect(task, part, order.noise, order.seed))
    with task.make() as env:
        minari_format.write(folder, played, env, f"Vestige's behaviour policy, with action noise of {order.noise:g}")


def parts(episodes: int) -> list[range]:
    return [range(first, min(first + PART, episodes)) for first in range(0, episodes, PART)]


@dataclass(frozen=True, eq=False)
class Collection:
    """The job of collecting a part of a study's dataset."""

    task: Task
    episodes: range
    noise: float
    seed: int

    @property
    def label(self) -> str:
        return f"episodes from {self.episodes.start}"

    @cached_property
    def key(self) -> str:
        policy = hashlib.sha256((FOLDER / f"{self.task.spec.id}.safetensors").read_bytes()).hexdigest()
        episodes = [self.episodes.start, self.episodes.stop]
        return content_key(
            "datasets", policy=policy, limit=self.task.step_limit, episodes=episodes, noise=self.noise, seed=self.seed
        )

    def run(self) -> Iterator[Entry]:
        played = collect(self.task, self.episodes, self.noise, self.seed)
        arrays = {f"{number}/{name}": getattr(one, name) for number, one in enumerate(played) for name in COLUMNS}
        yield Entry(arrays, {"terminated": [one.terminated for one in played], "saw": [one.id for one in played]})


def trajectories_in(entry: Entry) -> list[Trajectory]:
    return [
        Trajectory(**{name: entry.arrays[f"{number}/{name}"] for name in COLUMNS}, terminated=terminated)
        for number, terminated in enumerate(entry.facts["terminated"])
    ]
