"""The ledger: every deletion that led to an agent. It names people, so it lives in private/."""

import hashlib
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from vestige.agents.d3rlpy import Blueprint
from vestige.agents.d3rlpy.scalers import bounds_are_declared, bounds_of, exceeds
from vestige.records.lists import same_name
from vestige.records.logs.dataset import Dataset
from vestige.records.trajectories import Trajectory
from vestige_analysis.errors import UserError, check_format
from vestige_analysis.reports.run_folder import PRIVATE

FORMAT, LEDGER = 1, Path(PRIVATE, "ledger.json")
CLEAN = "clean_bounds"  # in a request: its agent's action scaler holds nothing of anyone who was removed


@dataclass(frozen=True)
class Ledger:
    requests: list[dict[str, Any]]
    ids: dict[str, str]  # each retained episode's id, and its hash

    def removed(self, field: str) -> set[str]:
        """`records` (hashes), `episodes` (ids), `owners` (in any spelling) or `exact_owners`."""
        return {name for request in self.requests for name in request[field]}

    def removed_owners(self, dataset: Dataset) -> set[str]:
        """As the dataset spells them."""
        loosely, exactly = {*map(same_name, self.removed("owners"))}, self.removed("exact_owners")
        return {owner for owner in set(dataset.owners or ()) if owner in exactly or same_name(owner) in loosely}

    def may_keep_bounds(self, blueprint: Blueprint, removed: Sequence[Trajectory]) -> bool:
        """An earlier method may have left a removed action in the scaler, and no dataset would show that any more."""
        all_exact = all(one["verdict"] == "exact" for one in self.requests)
        clean = self.requests[-1].get(CLEAN, all_exact) if self.requests else True
        return not bounds_of(blueprint).size or (clean and bounds_are_declared(blueprint, removed))

    def verdict_of(self, number: int, agent: Any, dataset: Dataset) -> str:
        """That of an earlier request, or of a later retraining that removed nothing new. `agent` is the latest."""
        repeats = [one for one in self.requests[number:] if one["verdict"] == "exact" and not one["records"]]
        request, gone = repeats[-1] if repeats else self.requests[number], self.removed("records")
        if request["verdict"] == "exact" and CLEAN not in request and not self.may_keep_bounds(agent.blueprint, []):
            # Commit 72f2d65 could write `exact` for an agent whose action scaler still held a removed value.
            retained = [one for one in dataset.trajectories if one.id not in gone]
            return "exact" if retained and not exceeds(agent.blueprint, retained).any() else "inconclusive"
        return request["verdict"]

    def check_ids(self, dataset: Dataset) -> None:
        """An id that now means another episode would hit the wrong person."""
        known = {*self.ids.values()} | self.removed("records")
        gone = self.removed("episodes")
        for name, one, back in zip(dataset.ids, dataset.trajectories, self.returned(dataset), strict=True):
            moved = one.id in known and self.ids.get(name) != one.id
            if not back and (moved or (one.id not in known and (name in self.ids or name in gone))):
                raise UserError(
                    f"episode {name} of this dataset is not the one that the ledger knows by that id: "
                    "use the retained dataset that the last request wrote, which keeps the ids, and the same --column"
                )

    def returned(self, dataset: Dataset) -> list[bool]:
        """For each episode: whether a request removed it or its owner, and the latest agent has done without it."""
        records, owners, trained = self.removed("records"), self.removed_owners(dataset), {*self.ids.values()}
        each = zip(dataset.trajectories, dataset.owners or [""] * len(dataset.ids), strict=True)
        return [one.id in records or (owner in owners and one.id not in trained) for one, owner in each]

    def still_held(self, dataset: Dataset) -> set[str]:
        """Removed owners to whom the dataset now gives episodes that were retained, as after records are merged."""
        trained, each = {*self.ids.values()}, zip(dataset.trajectories, dataset.owners or (), strict=False)
        return self.removed_owners(dataset) & {owner for one, owner in each if one.id in trained}

    def extended(self, entries: list[dict[str, Any]], ids: dict[str, str]) -> "Ledger":
        """Each entry's digest covers it and all before it. The salt keeps a published digest from confirming a name."""
        requests, previous = list(self.requests), [*_digests(self.requests)][-1] if self.requests else ""
        for entry in entries:
            entry = entry | {"salt": secrets.token_hex(16), "retained": _digest(ids)}
            requests.append(entry | {"digest": (previous := _chained(previous, entry))})
        return Ledger(requests, ids)

    def breaks(self) -> Iterator[str]:
        """Entries from before there were digests are held together only by their agents' hashes."""
        sealed = False
        for number, (one, digest) in enumerate(zip(self.requests, _digests(self.requests), strict=True), 1):
            earlier, sealed = self.requests[number - 2], sealed or "digest" in one
            together = all(one.get(key) == earlier.get(key) for key in ("original", "agent"))  # a file of requests
            if number > 1 and one.get("original") != earlier["agent"] and not together:
                yield f"request {number} did not start from the agent that request {number - 1} gave"
            if sealed and one.get("digest") != digest:
                yield f"request {number}, or one before it, has been changed or removed"
                return
        if sealed and self.requests[-1].get("retained") != _digest(self.ids):
            yield "its list of the retained episodes has been changed"

    def standing(self, number: int) -> str:
        """The verdict that holds for a request now: any later exact method has started afresh without its episodes."""
        afresh = any(one["verdict"] == "exact" and CLEAN in one for one in self.requests[number:])
        return "exact" if afresh else self.requests[number]["verdict"]

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, "requests": self.requests, "ids": self.ids}, indent=1)


def _digests(requests: list[dict[str, Any]]) -> Iterator[str]:
    return islice(accumulate(requests, _chained, initial=""), 1, None)


def _chained(previous: str, entry: dict[str, Any]) -> str:
    """Paths are left out, since folders move."""
    paths = "inputs", "outputs", "store", "digest"
    return _digest([previous, {key: value for key, value in entry.items() if key not in paths}])


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def place_beside(agent: Path) -> Path:
    return (agent if agent.is_dir() else agent.parent) / LEDGER


def read_ledger(path: Path) -> Ledger:
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], FORMAT, path)
        ledger = Ledger([{"exact_owners": [], **one} for one in content["requests"]], dict(content["ids"]))
        for field in "records", "episodes", "owners", "inputs", "outputs":
            ledger.removed(field)
        itemgetter("agent", "verdict")(ledger.requests[-1])
    except OSError as error:
        raise UserError(f"cannot read the ledger {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"the ledger {path} is damaged: {error!r}") from None
    return ledger
