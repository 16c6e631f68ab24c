"""The ledger: every deletion that led to an agent. It names people, so it lives in private/."""

import hashlib
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from vestige.agents.d3rlpy import Blueprint
from vestige.agents.d3rlpy.scalers import bounds_are_declared, bounds_of, exceeds
from vestige.records.logs.dataset import Dataset
from vestige.records.names import cased_name, in_usual_case, same_name
from vestige.records.trajectories import Trajectory
from vestige_analysis.errors import UserError, check_format
from vestige_analysis.reports import run_folder

FORMAT, LEDGER = 1, Path(run_folder.PRIVATE, run_folder.LEDGER)
CLEAN = "clean_bounds"  # in a request: its agent's action scaler holds nothing of anyone who was removed


@dataclass(frozen=True)
class Ledger:
    requests: list[dict[str, Any]]
    ids: dict[str, str]  # each retained episode's id, and its hash

    def removed(self, field: str) -> set[str]:
        """`records` (hashes), `episodes` (ids), `owners` (in any case), their `spellings`, or `exact_owners`."""
        return {name for request in self.requests for name in request.get(field, ())}

    @property
    def gone(self) -> set[str]:
        """The hashes of removed episodes, less those that equal another owner's, which was retained."""
        return self.removed("records") - {*self.ids.values()}

    def removed_owners(self, dataset: Dataset) -> set[str]:
        """As the dataset spells them. Ab3X is not taken for a removed aB3x, as ANN is for Ann."""
        loosely, exactly = {*map(same_name, self.removed("owners"))}, self.removed("exact_owners")
        spellings = {*map(cased_name, self.removed("spellings"))}
        spelled = {*map(same_name, spellings)}
        usual = {same_name(name) for name in spellings if in_usual_case(name)}

        def is_removed(owner: str) -> bool:
            sure = same_name(owner) not in spelled or cased_name(owner) in spellings
            sure = sure or (in_usual_case(owner) and same_name(owner) in usual)
            return owner in exactly or (same_name(owner) in loosely and sure)

        return {*filter(is_removed, {*(dataset.owners or ())})}

    def may_keep_bounds(self, blueprint: Blueprint, removed: Sequence[Trajectory]) -> bool:
        """An earlier method may have left a removed action in the scaler, and no dataset would show that any more."""
        all_exact = all(one["verdict"] == "exact" for one in self.requests)
        clean = self.requests[-1].get(CLEAN, all_exact) if self.requests else True
        return not bounds_of(blueprint).size or (clean and bounds_are_declared(blueprint, removed))

    def verdict_of(self, number: int, agent: Any, dataset: Dataset) -> str:
        """That of an earlier request, or of a later retraining that removed nothing new. `agent` is the latest."""
        repeats = [one for one in self.requests[number:] if one["verdict"] == "exact" and not one["records"]]
        request, gone = repeats[-1] if repeats else self.requests[number], self.gone
        if request["verdict"] == "exact" and CLEAN not in request and not self.may_keep_bounds(agent.blueprint, []):
            # Commit 72f2d65 could write `exact` for an agent whose action scaler still held a removed value.
            retained = [one for one in dataset.trajectories if one.id not in gone]
            return "exact" if retained and not exceeds(agent.blueprint, retained).any() else "inconclusive"
        return request["verdict"]

    def check_ids(self, dataset: Dataset) -> None:
        """An id that now means another episode would hit the wrong person."""
        used, held = self.removed("episodes") | self.ids.keys(), self._held(dataset)
        for name, episode, trained, back in zip(
            dataset.ids, dataset.trajectories, held, self.returned(dataset), strict=True
        ):
            if not back and self.ids.get(name) != episode.id and (trained or name in used):
                raise UserError(
                    f"episode {name} of this dataset is not the one that the ledger knows by that id: "
                    "use the retained dataset that the last request wrote, which keeps the ids, and the same --column"
                )
        if self.ids and not any(held):
            raise UserError(
                "the dataset has none of the episodes that the agent trained on: use the retained dataset that the "
                "last request wrote, or a log that has grown from it, and the same --column"
            )

    def returned(self, dataset: Dataset) -> list[bool]:
        """For each episode: whether a request removed it or its owner, and the latest agent has done without it.

        Under another id, an episode that equals a removed one is its own owner's, unless the log names no owners.
        """
        removed = {pair for one in self.requests for pair in zip(one["episodes"], one["records"], strict=False)}
        gone, owners, whose = self.gone, self.removed_owners(dataset), dataset.owners or [""] * len(dataset.ids)
        rows = zip(dataset.ids, dataset.trajectories, whose, self._held(dataset), strict=True)
        return [
            not trained and (owner in owners or (name, episode.id) in removed or (not owner and episode.id in gone))
            for name, episode, owner, trained in rows
        ]

    def still_held(self, dataset: Dataset) -> set[str]:
        """Removed owners to whom the dataset now gives episodes that were retained, as after records are merged."""
        return self.removed_owners(dataset) & {*compress(dataset.owners or (), self._held(dataset))}

    def _held(self, dataset: Dataset) -> list[bool]:
        """For each episode: whether it is one that was retained, under its old id or, if that is missing, a new one."""
        same = [
            self.ids.get(name) == episode.id for name, episode in zip(dataset.ids, dataset.trajectories, strict=True)
        ]
        moved = {*self.ids.values()} - {episode.id for episode in compress(dataset.trajectories, same)}
        return [stays or episode.id in moved for stays, episode in zip(same, dataset.trajectories, strict=True)]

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
            set().union(*(request[field] for request in ledger.requests))
        itemgetter("agent", "verdict")(ledger.requests[-1])
    except OSError as error:
        raise UserError(f"cannot read the ledger {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"the ledger {path} is damaged: {error!r}") from None
    return ledger
