"""A file's trajectories, in its order, and what they have in common."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from vestige.records.groups import joined_groups
from vestige.records.logs.mentions import Mentions
from vestige.records.names import plain_name
from vestige.records.trajectories import Trajectories, Trajectory
from vestige_analysis.errors import UserError

MAX_NUMBERS = 2_000_000_000  # 8 GB as float32: over 100 million Hopper steps


def check_size(numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise UserError(
            f"it holds {numbers:,} numbers, over the limit of {MAX_NUMBERS:,}. Use fewer episodes or columns"
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    format: str
    trajectories: list[Trajectory]
    notes: list[str] = field(default_factory=list)
    task: str | None = None
    step_limit: int | None = None
    own_ids: list[str] | None = None  # where the file names its episodes
    owners: list[str] | None = None
    groups: list[str] | None = None  # of owners whose data appear in one another's observations
    # It saves the chosen episodes as its own format holds them. The flags go on for those that are `left_out`.
    write_part: Callable[[Path, list[bool]], None] | None = None
    suffix: str = ".h5"  # of such a file, or nothing for a folder
    renumbers: bool = False  # whether the episodes are then counted from 0 again
    next_id: int = 0  # above those of all the episodes that it has ever had
    first_cells: Callable[[str], list[str]] | None = None  # of any column of a table, in each episode's first row
    mentions: Callable[[list[bool], list[str]], Mentions] | None = None  # of names, in chosen episodes' unread columns
    columns: dict[str, list[str]] = field(default_factory=dict)  # by role, where the format has columns
    rewarded: bool = True  # if not, the rewards are all 0
    left_out: list[str] = field(default_factory=list)  # the ids of the file's episodes that belong to another split
    left_out_owners: list[str] | None = None
    path: Path | None = None
    one_flag: bool = False  # for a terminal step and for a time-out
    guessed_limit: int | None = None  # at which its episodes were then taken to time out

    def __post_init__(self) -> None:
        if not self.trajectories:
            raise UserError("it holds no episodes")
        for name in "observations", "actions":
            shapes = [getattr(trajectory, name).shape[1:] for trajectory in self.trajectories]
            for number, shape in enumerate(shapes):
                if shape != shapes[0]:
                    raise UserError(
                        f"episode {number}: {name} have the shape {shape}, and episode 0's {shapes[0]}. All "
                        "episodes must have the same shape at each step"
                    )

    @cached_property
    def ids(self) -> list[str]:
        return self.own_ids or [*map(str, range(len(self.trajectories)))]

    @cached_property
    def distinct(self) -> list[Trajectory]:
        """Equal episodes are one record: otherwise it could be forgotten and retained at once."""
        first: dict[str, Trajectory] = {}
        for trajectory in self.trajectories:
            first.setdefault(trajectory.id, trajectory)
        return list(first.values())

    @cached_property
    def discrete(self) -> bool:
        each = (one.actions for one in self.distinct)
        return all(actions.shape[1] == 1 and (actions == np.abs(actions).round()).all() for actions in each)

    @cached_property
    def usable(self) -> Trajectories:
        """The distinct episodes that have a step to learn from."""
        return self.usable_among([True] * len(self.trajectories))

    def usable_among(self, chosen: Sequence[bool]) -> Trajectories:
        """Of equal episodes, the last one's owner is taken."""
        episodes, whose = [*compress(self.trajectories, chosen)], compress(self.owners or (), chosen)
        distinct: dict[str, Trajectory] = {}
        for episode in episodes:
            if episode.transitions:
                distinct.setdefault(episode.id, episode)
        owners = {episode.id: plain_name(name) for episode, name in zip(episodes, whose, strict=False)}
        return Trajectories([*distinct.values()], owners, self.group_of)

    def with_copies(self, chosen: Sequence[bool]) -> Trajectories:
        """Equal episodes all stay, each with its own owner: one person's presence may not change another's data."""
        episodes, owners, copies = [], dict[str, str](), Counter[str]()
        whose, groups = self.owners or [""] * len(self.ids), dict[str, str]()
        joined = joined_groups([*map(plain_name, self.owners or self.ids)], self.groups) if self.groups else whose
        for episode, owner, group in compress(zip(self.trajectories, whose, joined, strict=True), chosen):
            if episode.transitions:
                copies[episode.id] += 1
                count = copies[episode.id]
                episodes.append(replace(episode, logged_as=f"{episode.id} {count}") if count > 1 else episode)
                owners |= {episodes[-1].id: plain_name(owner)} if owner else {}
                groups |= {episodes[-1].id: group} if self.groups else {}
        return Trajectories(episodes, owners, groups)

    def where(self, chosen: Sequence[bool]) -> "Dataset":
        """It can no longer write a part of its file."""
        episodes, owners = [*compress(self.trajectories, chosen)], self.owners and [*compress(self.owners, chosen)]
        ids = [*compress(self.ids, chosen)]
        parts: dict[str, Any] = dict.fromkeys(("write_part", "mentions", "first_cells"))
        groups = self.groups and [*compress(self.groups, chosen)]
        return replace(self, trajectories=episodes, own_ids=ids, owners=owners, groups=groups, **parts)

    @cached_property
    def group_of(self) -> dict[str, str]:
        """By episode's hash. Groups that share an owner count as one."""
        owners = [*map(plain_name, self.owners or self.ids)]
        hashes = [episode.id for episode in self.trajectories]
        return dict(zip(hashes, joined_groups(owners, self.groups), strict=True)) if self.groups else {}

    def names_of(self, role: str) -> list[str]:
        """For each number of the observation or the action: its column, or else its place."""
        width, names = getattr(self.trajectories[0], f"{role}s")[0].size, self.columns.get(role, [])
        return names if len(names) == width else [f"{role} {place}" for place in range(width)]

    def chooses_among(self, count: int) -> bool:
        return self.discrete and max(one.actions.max() for one in self.distinct) < count

    def summary(self) -> dict[str, Any]:
        episodes, first = self.trajectories, self.trajectories[0]
        lengths, returns = [len(episode) for episode in episodes], [episode.total_reward for episode in episodes]
        return {
            "format": self.format,
            "task": self.task,
            "episodes": len(episodes),
            "steps": sum(lengths),
            "terminated": sum(episode.terminated for episode in episodes),
            "owners": self.owners and len({*map(plain_name, self.owners)}),
            "groups": self.groups and len({*self.group_of.values()}),
            "duplicates": len(episodes) - len(self.distinct),
            "observation_shape": list(first.observations.shape[1:]),
            "action_shape": list(first.actions.shape[1:]),
            "discrete": self.discrete,
            "length": {"min": min(lengths), "mean": float(np.mean(lengths)), "max": max(lengths)},
            "return": {"min": min(returns), "mean": float(np.mean(returns)), "max": max(returns)},
            "sha256": Trajectories(episodes).identity,
            "columns": self.columns,
            "notes": self.notes,
        }
