"""The agent that a user holds: one .d3, or the folder of a sharded ensemble."""

import hashlib
import json
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vestige.forgetting.ledger import file_hash
from vestige.lists import plain_name
from vestige.offline import agents, d3_files
from vestige.offline.algorithms import Blueprint
from vestige.offline.datasets import Dataset
from vestige.offline.shards import Ensemble, shard_of
from vestige.offline.training import Training
from vestige.offline.trajectories import Trajectory
from vestige.seeds import stream
from vestige.store import Entry
from vestige_analysis.errors import UserError
from vestige_analysis.run_folder import PRIVATE

FORMAT = 1
AGENT, ENSEMBLE, SHARDS = "agent.d3", "ensemble.json", Path(PRIVATE, "shards.json")
COUNTED_IN_STEPS = ("warmup_steps", "target_update_interval")
SHARD_STREAM = 0


@dataclass(frozen=True, eq=False)
class Holding:
    path: Path
    members: dict[str, d3_files.Saved]  # by file name
    ensemble: dict[str, Any] = field(default_factory=dict)  # what ensemble.json holds

    @property
    def first(self) -> d3_files.Saved:
        return next(iter(self.members.values()))

    @property
    def algorithm(self) -> str:
        return self.first.agent.config.get_type()

    @property
    def files(self) -> list[Path]:
        return [self.path / name for name in (ENSEMBLE, *self.members)] if self.ensemble else [self.path]

    @property
    def acting(self) -> Ensemble:
        return Ensemble([saved.agent for saved in self.members.values()])

    def shard_records(self) -> dict[str, list[str]]:
        """What each member trained on. The verdict `exact` rests on it."""
        records = _read_json(self.path / SHARDS)["records"]
        if records.keys() != self.members.keys():
            raise UserError(f"{self.path / SHARDS} does not list this ensemble's shards")
        return records

    def check_fit(self, dataset: Dataset, origin: object) -> None:
        agent, one = self.first.agent, dataset.trajectories[0]
        discrete = agent.get_action_type().name == "DISCRETE"
        if one.observations[0].size != math.prod(agent.observation_shape):
            raise UserError(
                f"the observations of {origin} have the shape {one.observations.shape[1:]}, "
                f"and the agent's {tuple(agent.observation_shape)}"
            )
        if discrete and not (
            dataset.discrete and max(one.actions.max() for one in dataset.distinct) < agent.action_size
        ):
            raise UserError(
                f"the agent's actions are whole numbers below {agent.action_size}, and those of {origin} are not"
            )
        if not discrete and one.actions.shape[1] != agent.action_size:
            raise UserError(
                f"the actions of {origin} have {one.actions.shape[1]} numbers, and the agent's {agent.action_size}"
            )


def open_holding(source: str | Path) -> Holding:
    path = Path(source).expanduser().absolute()
    path = path.parent if path.name == ENSEMBLE else path / AGENT if (path / AGENT).is_file() else path
    if not path.is_dir():
        return Holding(path, {path.name: d3_files.read(path)})
    ensemble = _read_json(path / ENSEMBLE)
    return Holding(path, {name: d3_files.read(path / Path(name).name) for name in ensemble["members"]}, ensemble)


def hash_of(files: Sequence[Path]) -> str:
    """A file's SHA-256; or for several, that of their hashes joined in order."""
    hashes = [*map(file_hash, files)]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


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
        return int(stream(seed, SHARD_STREAM, *name.encode()).integers(2**63))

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


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise UserError(f"{path} was written by a newer Vestige: upgrade to read it")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from None
    return content
