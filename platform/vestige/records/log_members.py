"""Which episodes of a log an agent trained on, whose they are, and the sample of them that is audited."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from vestige.records import lists
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.episode_lists import headers_of, named_episodes, spelled_out
from vestige.records.members import owner_units
from vestige.records.names import cased_name, letter_cases, plain_name, same_name
from vestige.records.trajectories import Trajectories, Trajectory
from vestige_analysis.errors import UserError

# On each side, for the attacks that are fitted. With so many episodes an AUC is known to about 0.01.
MOST_EPISODES, MOST_STEPS, FEWEST_EPISODES = 5000, 250_000, 500
MOST_NUMBERS = 25_000_000  # of the observations
WHOLE_OWNERS = 200  # where fewer owners would fit into the sample, each gives only some episodes
FEWEST_UNITS = 5


@dataclass(frozen=True, eq=False)
class Logged:
    trajectory: Trajectory
    name: str  # the episode's id in its file
    owner: str | None
    member: bool


@dataclass(frozen=True, eq=False)
class LogMembership:
    everyone: list[Logged]  # in the order of their hashes, which tells nothing
    units: np.ndarray  # for each: its owner's number, or its own
    audited: np.ndarray
    by_owner: bool
    counts: dict[str, int]

    @property
    def sample(self) -> list[Logged]:
        return list(compress(self.everyone, self.audited))

    @property
    def member(self) -> np.ndarray:
        return np.array([episode.member for episode in self.everyone])

    def unit_names(self) -> list[str]:
        firsts = [self.everyone[first] for first in np.unique(self.units, return_index=True)[1]]
        if not self.by_owner:
            return [episode.name for episode in firsts]
        return [episode.owner or f"group of {episode.name}" for episode in firsts]

    def records(self, chosen: np.ndarray) -> Trajectories:
        own = [*compress(self.everyone, chosen)]
        owners = {one.trajectory.id: plain_name(one.owner) for one in own if one.owner}
        return Trajectories([one.trajectory for one in own], owners)


def logged_in(dataset: Dataset, member: Sequence[bool]) -> list[Logged]:
    owners: Sequence[str | None] = dataset.owners or [None] * len(member)
    return [*map(Logged, dataset.trajectories, dataset.ids, owners, member)]


def listed_members(dataset: Dataset, path: Path) -> list[bool]:
    """The file lists episodes or owners. If its names could be either, its header must say which."""
    text, whose = lists.read_text(path), [*map(plain_name, dataset.owners or [""] * len(dataset.ids))]
    words = lists.header_words(text)
    readers = {"episode": _episodes} | ({"owner": _owners} if dataset.owners else {})
    headed = [read for role, read in readers.items() if words & {*headers_of(dataset, role)} - {"id", "ids"}]
    readings, errors = [], []
    for read in headed[:1] or readers.values():
        try:
            readings.append(read(text, str(path), dataset, whose))
        except UserError as error:
            errors.append(str(error))
    if not readings:
        raise UserError("Read as a list of owners: ".join(f"{error}. " for error in errors).removesuffix(". "))
    if readings[0] != readings[-1]:
        raise UserError(f"the names in {path} could be episodes or owners: put `episode` or `owner` in its first line")
    return readings[0]


def log_membership(episodes: list[Logged], rng: np.random.Generator) -> LogMembership:
    """Equal episodes count once, and as members if any of them is one."""
    usable = [episode for episode in episodes if episode.trajectory.transitions]
    if len(usable) < len(episodes) / 2:
        raise UserError(
            "most episodes are a single step that is not marked terminal, from which nothing can be learned: "
            "check the episode column, or mark their ends with --column terminal=NAME"
        )
    distinct: dict[str, Logged] = {}
    for one in sorted(usable, key=lambda one: not one.member):
        distinct.setdefault(one.trajectory.id, one)
    shared = sum(not episode.member and distinct[episode.trajectory.id].member for episode in usable)
    counts = {"shared": shared, "merged": len(usable) - len(distinct) - shared, "fresh": 0}
    everyone, counts["of_members"], counts["owners_on_both_sides"] = _apart([distinct[id] for id in sorted(distinct)])
    member = np.array([episode.member for episode in everyone])
    sides = [[one.owner and plain_name(one.owner) for one in compress(everyone, side)] for side in (member, ~member)]
    names = None if counts["owners_on_both_sides"] else owner_units(*sides)
    places = np.argsort(np.argsort(~member, kind="stable"))  # `names` has the members first
    first: dict[object, int] = {}
    units = np.array([first.setdefault(names[place] if names else place, len(first)) for place in places])
    noun = "owners" if names else "episodes"
    for side, name in (member, "members"), (~member, "non-members"):
        if (count := len({*units[side]})) < FEWEST_UNITS:
            raise UserError(
                f"the audit needs {name} of at least {FEWEST_UNITS} {noun}, and has {count}"
                + f" once the {shared:,} episodes that equal a member are left out" * bool(shared and name != "members")
            )
    audited = _sample(everyone, member, units, rng)
    counts |= {"members": int(member.sum()), "non_members": int((~member).sum()), "audited": int(audited.sum())}
    return LogMembership(everyone, units, audited, bool(names), counts)


def _apart(everyone: list[Logged]) -> tuple[list[Logged], int, int]:
    """The episodes less those that were held out from an owner who is a member, and how many that leaves out.

    If most owners have episodes on both sides, the log was split by episode. Then all are kept, and the last number
    counts those owners.
    """
    whose = [episode.owner and plain_name(episode.owner) for episode in everyone]
    inside, outside = (
        {name for name, episode in zip(whose, everyone, strict=True) if name and episode.member == side}
        for side in (True, False)
    )
    if 2 * len(both := inside & outside) > len(outside):
        return everyone, 0, len(both)
    kept = [episode for name, episode in zip(whose, everyone, strict=True) if episode.member or name not in both]
    return kept, len(everyone) - len(kept), 0


def _sample(everyone: list[Logged], member: np.ndarray, units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole units at random. Both sides are cut by the same rule, so that the sample does not set them apart."""
    steps, width = (
        np.mean([len(episode.trajectory) for episode in everyone]),
        everyone[0].trajectory.observations[0].size,
    )
    most = int(min(MOST_EPISODES, max(FEWEST_EPISODES, MOST_STEPS / steps), max(20, MOST_NUMBERS / steps / width)))
    if max(member.sum(), (~member).sum()) <= most:
        return np.ones(len(member), bool)
    each, met = -(-most // min(WHOLE_OWNERS, len({*units[member]}), len({*units[~member]}))), Counter[int]()
    eligible = np.zeros(len(member), bool)
    for place in rng.permutation(len(member)):
        met[units[place]] += 1
        eligible[place] = met[units[place]] <= each
    order, chosen = rng.permutation(units.max() + 1), []
    for side in member, ~member:
        sizes = np.bincount(units[eligible & side], minlength=len(order))[order]
        chosen += order[(sizes > 0) & (sizes.cumsum() - sizes < most)].tolist()
    return eligible & np.isin(units, chosen)


def _episodes(text: str, origin: str, dataset: Dataset, whose: list[str]) -> list[bool]:
    known = dict(zip(dataset.ids, whose, strict=True))
    named = named_episodes(text, origin, known, dataset, typed=False)
    return [name in named for name in dataset.ids]


def _owners(text: str, origin: str, dataset: Dataset, whose: list[str]) -> list[bool]:
    known, headers = {*whose}, [*headers_of(dataset, "owner"), "id", "ids"]

    def is_owner(cell: str) -> object:
        return plain_name(cell) in known or lists.NUMBERS.fullmatch(cell)

    names = {*map(same_name, dataset.owners or ())}
    rows = lists.parse(text, origin, lists.Items("owner", headers, is_owner, names, titled=" " not in "".join(known)))
    named = {name for item, _ in rows for name in spelled_out(plain_name(item), known)}
    if unknown := named - known:
        raise UserError(
            f"the dataset has no owner {min(unknown)}. Write each name as it stands in the dataset's owner column"
        )
    # Where the list has aB3x, Ab3X may be someone else. Such an owner's episodes end up on neither side.
    written = {cased_name(item) for item, _ in rows}
    cases = letter_cases(dataset.owners or ()).values()
    others = {name for spellings in cases if spellings & written for name in spellings - written}
    return [
        name in named and cased_name(owner) not in others
        for name, owner in zip(whose, dataset.owners or (), strict=True)
    ]
