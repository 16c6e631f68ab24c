"""Make a sharded agent: its shards, their trainings and its folder."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vestige.forgetting.holding import ENSEMBLE, FORMAT, SHARDS
from vestige.lists import plain_name
from vestige.offline import agents, d3_files
from vestige.offline.algorithms import COUNTED_IN_STEPS, Blueprint
from vestige.offline.datasets import Dataset
from vestige.offline.shards import shard_of
from vestige.offline.training import Training
from vestige.offline.trajectories import Trajectory
from vestige.seeds import derived
from vestige.store import Entry

SHARD_STREAM = 0


def new_ensemble(blueprint: Blueprint, steps: int, shards: int) -> dict[str, Any]:
    """The shards share the steps, and the warm-ups shrink to match."""
    params = blueprint["config"]["params"]
    params = params | {name: max(1, params[name] // shards) for name in COUNTED_IN_STEPS if name in params}
    own = blueprint | {"config": blueprint["config"] | {"params": params}}
    return {"format": FORMAT, "shards": shards, "steps": max(1, steps // shards), "blueprint": own}


def sharded(dataset: Dataset, kept: Sequence[bool], shards: int) -> dict[str, list[Trajectory]]:
    """By owner where there is one, so that a person's request touches one shard."""
    parts: dict[str, dict[str, Trajectory]] = {}
    for number, one in enumerate(dataset.trajectories):
        if kept[number] and one.transitions:
            name = plain_name(dataset.owners[number]) if dataset.owners else one.id
            parts.setdefault(f"shard-{shard_of(name, shards) + 1}.d3", {}).setdefault(one.id, one)
    return {name: list(parts[name].values()) for name in sorted(parts)}


def shard_jobs(ensemble: Mapping[str, Any], parts: Mapping[str, list[Trajectory]], seed: int) -> dict[str, Training]:
    def seed_of(name: str) -> int:
        return derived(seed, SHARD_STREAM, *name.encode())

    return {
        name: Training(name.removesuffix(".d3"), ensemble["blueprint"], data, ensemble["steps"], seed_of(name))
        for name, data in parts.items()
    }


def write_ensemble(
    folder: Path,
    ensemble: Mapping[str, Any],
    members: Mapping[str, Entry | Path],
    records: Mapping[str, list[str]],
    **mark: Any,
) -> None:
    """A member that is given as a path was not touched, and is copied byte for byte."""
    for name, member in members.items():
        if isinstance(member, Path):
            shutil.copyfile(member, folder / name)
        else:
            d3_files.write(folder / name, agents.unpack(member))
    (folder / SHARDS).write_text(json.dumps({"format": FORMAT, "records": {name: records[name] for name in members}}))
    (folder / ENSEMBLE).write_text(json.dumps({**ensemble, **mark, "members": sorted(members)}, indent=1))
