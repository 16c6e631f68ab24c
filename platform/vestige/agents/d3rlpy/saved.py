"""An offline agent as a user has it on disk: one .d3, or the folder of a sharded ensemble."""

import hashlib
import json
import math
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vestige.agents.d3rlpy import Blueprint, algos, d3_files
from vestige.agents.d3rlpy.ensemble import Ensemble
from vestige.records.logs.dataset import Dataset
from vestige.runtime.store import Entry
from vestige_analysis.errors import UserError, check_format
from vestige_analysis.reports.run_folder import PRIVATE
from vestige_analysis.results import Fields

FORMAT = 1
AGENT, ENSEMBLE, SHARDS = "agent.d3", "ensemble.json", Path(PRIVATE, "shards.json")


@dataclass(frozen=True, eq=False)
class SavedAgent:
    path: Path
    members: dict[str, d3_files.D3File]  # by file name
    ensemble: dict[str, Any] = field(default_factory=dict)  # what ensemble.json holds

    @property
    def first(self) -> d3_files.D3File:
        return next(iter(self.members.values()))

    @property
    def algorithm(self) -> str:
        return self.first.agent.config.get_type()

    @property
    def files(self) -> list[Path]:
        return [self.path / name for name in (ENSEMBLE, *self.members)] if self.ensemble else [self.path]

    @property
    def sha256(self) -> str:
        """The file's; or for several, that of their hashes joined in order."""
        hashes = [*map(file_hash, self.files)]
        return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()

    @property
    def blueprint(self) -> Blueprint:
        """That from which a new agent or shard would be trained."""
        return self.ensemble.get("blueprint") or algos.blueprint_of(self.first.agent)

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
        discrete, notes = algos.is_discrete(agent), "".join(f". {note.removesuffix('.')}" for note in dataset.notes)
        width, size = one.actions.shape[1], agent.action_size
        if one.observations[0].size != math.prod(agent.observation_shape):
            raise UserError(
                f"the observations of {origin} have the shape {one.observations.shape[1:]}, "
                f"and the agent's {tuple(agent.observation_shape)}{notes}"
            )
        if not dataset.rewarded and (algos.has_critic(agent) or algos.is_transformer(agent)):
            raise UserError(f"{self.algorithm} learns from rewards, and {origin} has none: pass --column reward=NAME")
        if discrete and not dataset.chooses_among(size):
            raise UserError(f"the agent's actions are whole numbers below {size}, and those of {origin} are not{notes}")
        if not discrete and width != size:
            raise UserError(f"the actions of {origin} have {width} numbers, and the agent's {size}{notes}")


def open_saved(source: str | Path) -> SavedAgent:
    """An agent that episodes can be removed from."""
    if algos.is_transformer((saved := open_any(source)).first.agent):
        raise UserError(f"{source}: {saved.algorithm} is no Q-learning algorithm, and no method serves it")
    return saved


def open_any(source: str | Path) -> SavedAgent:
    path = Path(source).expanduser().absolute()
    path = path.parent if path.name == ENSEMBLE else path / AGENT if (path / AGENT).is_file() else path
    if not path.is_dir():
        return SavedAgent(path, {path.name: d3_files.read(path)})
    ensemble = _read_json(path / ENSEMBLE)
    return SavedAgent(path, {name: d3_files.read(path / Path(name).name) for name in ensemble["members"]}, ensemble)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_ensemble(
    folder: Path, ensemble: Fields, members: Mapping[str, Entry | Path], records: Mapping[str, list[str]], **mark: Any
) -> None:
    """A member that is given as a path was not touched, and is copied byte for byte."""
    for name, member in members.items():
        if isinstance(member, Path):
            shutil.copyfile(member, folder / name)
        else:
            d3_files.write(folder / name, algos.unpack(member))
    (folder / SHARDS).write_text(json.dumps({"format": FORMAT, "records": {name: records[name] for name in members}}))
    content = {"format": FORMAT, **ensemble, **mark, "members": sorted(members)}
    (folder / ENSEMBLE).write_text(json.dumps(content, indent=1))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], FORMAT, path)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from None
    return content
