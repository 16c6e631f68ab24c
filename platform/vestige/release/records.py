"""The records under audit: the listed members, and non-members that equal none of them."""

import hashlib
import re
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from vestige import lists
from vestige.observations import joined
from vestige.online.records import Record, fresh_records, read_record
from vestige.release.world import World
from vestige_analysis.errors import UserError

MAX_RECORDS, MAX_FILE_BYTES, FEATURES = 20_000, 50_000_000, 2000
FRESH_SIMULATED, FRESH = 600, 300
SEED_COLUMNS = ("seed", "seeds", "reset_seed", "map_seed", "train_seed", "training_seed", "training_seeds")
FILE_COLUMNS = ("file", "files", "path", "paths", "filename", "file_name", "plan", "floor_plan", "map", "record")


@dataclass(frozen=True, eq=False)
class Candidate:
    """It does not say whether it is a member."""

    record: Record
    file: Path | None
    features: np.ndarray  # what it looks like without the agent

    @property
    def name(self) -> int | str:
        return str(self.file) if self.file else self.record.seed


Found = dict[str, tuple[Candidate, str | None]]  # by hash, with the owner


@dataclass(frozen=True, eq=False)
class Roster:
    candidates: list[Candidate]  # in the order of their hashes, which tells nothing
    member: np.ndarray
    unit: np.ndarray  # the records of one owner are one sample
    owners: list[str] | None  # each unit's name
    counts: dict[str, int]


def read_roster(world: World, members: Path, non_members: Path | None, rng: np.random.Generator) -> Roster:
    if world.takes_files and not non_members:
        raise UserError("--non-members is required with a factory: list files like the members, never trained on")
    rows = [_rows(world, path) if path else [] for path in (members, non_members)]
    with ExitStack() as stack:
        env = None if world.takes_files else stack.enter_context(world.make())
        inside, outside = Found(), Found()
        for found, listed in zip((inside, outside), rows, strict=True):
            for name, owner in listed:
                one = _of_seed(env, int(name)) if env else _of_file(world, Path(name))
                found.setdefault(one.record.id, (one, owner))
        counts = {"merged": sum(map(len, rows)) - len(inside) - len(outside), "shared": len(inside.keys() & outside)}
        outside = {key: value for key, value in outside.items() if key not in inside}
        if env and not non_members:
            wanted = max(len(inside), FRESH_SIMULATED if world.simulated() else FRESH)
            fresh = islice(fresh_records(env, rng, inside), wanted)
            outside = {one.id: (Candidate(one, None, _features(env, one)), None) for one in fresh}
    counts |= {"members": len(inside), "non_members": len(outside), "fresh": 0 if non_members else len(outside)}
    owners = _units([owner for _, owner in inside.values()], [owner for _, owner in outside.values()])
    everyone, order = [one for one, _ in (inside | outside).values()], np.argsort([*inside, *outside])
    member = order < len(inside)
    first: dict[tuple[bool, object], int] = {}
    unit = np.array([first.setdefault((n < len(inside), owners[n] if owners else n), len(first)) for n in order])
    for side, name in (member, "members"), (~member, "non-members"):
        if (count := len(set(unit[side]))) < 2:
            raise UserError(
                f"the audit needs {name} of at least 2 {'owners' if owners else 'distinct contents'}, and has {count}"
                + " once those that equal a member are left out" * (name == "non-members")
            )
    return Roster([everyone[n] for n in order], member, unit, owners and [str(owner) for _, owner in first], counts)


def _rows(world: World, path: Path) -> list[tuple[str, str | None]]:
    def located(name: str) -> str | None:
        """Beside the list, or else in the current folder."""
        places = (folder / Path(name.replace("\\", "/")).expanduser() for folder in (path.parent, Path()))
        return next((str(place.absolute()) for place in places if lists.is_file(place)), None)

    text = lists.read_text(path)
    if world.takes_files:
        names = (
            (str(located(item)), owner) for item, owner in lists.parse(text, str(path), "file", FILE_COLUMNS, located)
        )
    else:
        rows = lists.parse(text, str(path), "seed", SEED_COLUMNS, lists.NUMBERS.fullmatch)
        names = ((str(seed), owner) for item, owner in rows for seed in lists.numbers(item))
    if len(found := list(islice(names, MAX_RECORDS + 1))) > MAX_RECORDS:
        raise UserError(f"{path} names over {MAX_RECORDS:,} records, the limit: audit a random sample of them")
    return [(name, owner and lists.plain_name(owner)) for name, owner in found]


def _of_seed(env: gym.Env, seed: int) -> Candidate:
    record = read_record(env, seed)
    return Candidate(record, None, _features(env, record))


def _of_file(world: World, file: Path) -> Candidate:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{file} is over {MAX_FILE_BYTES:,} bytes, the limit for a record")
    with closing(world.make(file)) as env:
        content = re.sub(rb"\s*\n|\s+\Z", b"\n", file.read_bytes().removeprefix(b"\xef\xbb\xbf") + b"\n")
        record = read_record(env, 0)
        if not isinstance(env.unwrapped, MiniGridEnv):  # a short walk need not see where two plans differ
            record = Record(hashlib.sha256(content).hexdigest(), 0)
        return Candidate(record, file, np.append(len(content), _features(env, record)))


def _features(env: gym.Env, record: Record) -> np.ndarray:
    if record.grid is None:
        first = env.reset(seed=record.seed)[0]
        return joined(first, steps=False).astype(np.float32).ravel()[:FEATURES]
    kinds = record.grid[..., 0].ravel()
    return np.hstack([record.grid.shape, record.pose or (), np.bincount(kinds, minlength=11), kinds])[:FEATURES]


def _units(inside: list[str | None], outside: list[str | None]) -> list[str] | None:
    """A side without owners is cut into groups of the other's sizes: a mean of ten is no match for a single score."""
    if not (named := [owner for owner in inside + outside if owner]):
        return None
    sizes = cycle(Counter(named).values())
    groups = (f"group {number}" for number, size in enumerate(sizes, 1) for _ in range(size))
    return [owner or next(groups) for owner in inside + outside]
