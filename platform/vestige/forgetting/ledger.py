"""The ledger: every deletion that led to an agent. It names people, so it lives in private/."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vestige.lists import plain_name
from vestige.offline.datasets import Dataset
from vestige_analysis.errors import UserError, check_format
from vestige_analysis.run_folder import PRIVATE

FORMAT, LEDGER = 1, Path(PRIVATE, "ledger.json")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Ledger:
    requests: list[dict[str, Any]]
    ids: dict[str, str]  # each retained episode's id, and its hash

    def removed(self, field: str) -> set[str]:
        """`records` (hashes), `episodes` (ids) or `owners`."""
        return {name for request in self.requests for name in request[field]}

    def check_ids(self, dataset: Dataset) -> None:
        """An id that now means another episode would hit the wrong person."""
        known = {*self.ids.values()} | self.removed("records")
        gone = self.removed("episodes")
        for name, one in zip(dataset.ids, dataset.trajectories, strict=True):
            moved = one.id in known and self.ids.get(name) != one.id and one.id not in self.removed("records")
            if moved or (one.id not in known and (name in self.ids or name in gone)):
                raise UserError(
                    f"episode {name} of this dataset is not the one that the ledger knows by that id: "
                    "use the retained dataset that the last request wrote, which keeps the ids"
                )

    def check_nothing_returns(self, dataset: Dataset) -> None:
        records, owners = self.removed("records"), self.removed("owners")
        whose = map(plain_name, dataset.owners or [""] * len(dataset.ids))
        each = zip(dataset.ids, dataset.trajectories, whose, strict=True)
        if back := [name for name, one, owner in each if one.id in records or owner in owners]:
            raise UserError(
                f"the dataset brings back {len(back):,} episodes that an earlier request removed, such as {back[0]}: "
                "use the retained dataset that the last request wrote"
            )

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, "requests": self.requests, "ids": self.ids}, indent=1)


def place_beside(agent: Path) -> Path:
    return (agent if agent.is_dir() else agent.parent) / LEDGER


def read_ledger(path: Path) -> Ledger:
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], FORMAT, path)
        ledger = Ledger(content["requests"], dict(content["ids"]))
        for field in "records", "episodes", "owners", "inputs", "outputs":
            ledger.removed(field)
    except OSError as error:
        raise UserError(f"cannot read the ledger {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"the ledger {path} is damaged: {error!r}") from None
    return ledger
