"""Log episodes of a shipped behaviour policy in the real environment."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import Field

from vestige.agents.behaviours import TASKS, Behaviour, file_of
from vestige.agents.rollouts import log_episodes
from vestige.records.logs import minari_format
from vestige.records.tasks import Task, offline_task
from vestige.records.trajectories import Trajectory
from vestige.runtime.jobs import Job
from vestige.runtime.keys import content_key
from vestige.runtime.seeds import stream
from vestige.runtime.settings import Count, Number, Section, Whole, validated
from vestige.runtime.store import Entry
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


def collect(task: Task, episodes: range, noise: float, seed: int, second: bool = False) -> list[Trajectory]:
    streams = [stream(seed, episode) for episode in episodes]
    policy = Behaviour(task.spec.id, noise, streams, second)
    return log_episodes(policy, task, [int(rng.integers(2**63)) for rng in streams])


class Options(Section):
    task: str
    episodes: Count
    step_limit: Count | None = Field(le=100_000)
    noise: Number = Field(ge=0, le=10)
    seed: Whole = Field(lt=2**128)


def write_collection(settings: Mapping[str, Any], out: str | Path) -> None:
    options, folder = validated(Options, settings), Path(out).expanduser().resolve()
    task = offline_task(shipped_task(options.task), options.step_limit)
    check_size(task, options.episodes)
    played = (one for part in parts(options.episodes) for one in collect(task, part, options.noise, options.seed))
    with gym.make(task.spec, disable_env_checker=True) as env:
        minari_format.write(folder, played, env, f"Vestige's behaviour policy, with action noise of {options.noise:g}")


def parts(episodes: int, start: int = 0) -> list[range]:
    return [range(first, min(first + PART, episodes)) for first in range(start, episodes, PART)]


def collection_job(task: Task, episodes: range, noise: float, seed: int, second: bool = False) -> Job:
    def run() -> Iterator[Entry]:
        played = collect(task, episodes, noise, seed, second)
        arrays = {
            f"{number}/{name}": getattr(episode, name) for number, episode in enumerate(played) for name in COLUMNS
        }
        yield Entry(
            arrays,
            {"terminated": [episode.terminated for episode in played], "saw": [episode.id for episode in played]},
        )

    policy = hashlib.sha256(file_of(task.spec.id, second).read_bytes()).hexdigest()
    how = {"limit": task.step_limit, "episodes": [episodes.start, episodes.stop], "noise": noise, "seed": seed}
    return Job(f"episodes from {episodes.start}", content_key("datasets", 0, policy=policy, **how), run)


def trajectories_in(entry: Entry) -> list[Trajectory]:
    def columns(number: int) -> dict[str, Any]:
        return {name: entry.arrays[f"{number}/{name}"] for name in COLUMNS}

    return [Trajectory(**columns(n), terminated=ended) for n, ended in enumerate(entry.facts["terminated"])]


def collected(jobs: Mapping[range, Job], get: Callable[[str], Entry | None]) -> list[Trajectory]:
    """A dry run collects nothing, and plans with blanks for what is missing."""
    blank = Trajectory(cell := np.zeros((1, 1), np.float32), cell, cell[0], True)
    parts = [(len(episodes), get(job.key)) for episodes, job in jobs.items()]
    return [one for count, entry in parts for one in (trajectories_in(entry) if entry else [blank] * count)]
