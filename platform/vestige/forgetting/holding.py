"""The agent that a user holds: one .d3, or the folder of a sharded ensemble."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vestige.forgetting.ledger import file_hash
from vestige.offline import agents, d3_files
from vestige.offline.datasets import Dataset
from vestige.offline.shards import Ensemble
from vestige_analysis.errors import UserError, check_format
from vestige_analysis.run_folder import PRIVATE

FORMAT = 1
AGENT, ENSEMBLE, SHARDS = "agent.d3", "ensemble.json", Path(PRIVATE, "shards.json")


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
        discrete = agents.is_discrete(agent)
        if one.observations[0].size != math.prod(agent.observation_shape):
            raise UserError(
                f"the observations of {origin} have the shape {one.observations.shape[1:]}, "
                f"and the agent's {tuple(agent.observation_shape)}"
            )
        if discrete and not dataset.chooses_among(agent.action_size):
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


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], FORMAT, path)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from None
    return content
