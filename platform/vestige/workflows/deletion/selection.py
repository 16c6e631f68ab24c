"""Which episodes a request names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vestige.records import lists
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.episode_lists import headers_of, named_episodes
from vestige.workflows.deletion.ledger import Ledger
from vestige.workflows.deletion.options import Options
from vestige_analysis.errors import UserError

MAX_REQUESTS = 1000


@dataclass(frozen=True)
class Selection:
    chosen: list[bool]  # for each episode of the dataset
    owners: list[str]  # as the ledger will know them
    earlier: list[int]  # for each name that an earlier request has dealt with, that request's place in the ledger
    copies: int  # episodes that were not named, but equal one that was
    spellings: list[str]  # of the owners, as the dataset has them


def owners_in_file(options: Options, dataset: Dataset, ledger: Ledger) -> list[str]:
    """Each is a request of its own."""
    if not options.requests:
        return []
    if options.episodes or options.owners:
        raise UserError("--requests takes the place of --owner and --episodes: give one or the other")
    if not dataset.owners:
        raise UserError("--requests lists owners, and the dataset has none: name their column with --column owner=NAME")
    known = {*map(lists.loose_name, [*dataset.owners, *ledger.removed("owners"), *ledger.removed("exact_owners")])}
    text, headers = lists.read_text(options.requests), headers_of(dataset, "owner")
    rows = lists.parse(text, str(options.requests), "owner", headers, lambda one: lists.loose_name(one) in known, True)
    cells = {
        cell
        for line in text.splitlines()
        for cell in [line.strip(lists.SEPARATORS + ' "'), *lists.cells_of(line or " ")]
    }
    for row in [row for row in rows if row.item not in cells and not row.owner]:  # an unknown "Ann Lee" is no list
        raise UserError(f"{options.requests}: {row.item!r} is only a part of a name there: put one owner on each line")
    form: Callable[[str], str] = str if options.exact else lists.same_name
    if len(names := [*{form(row.item): row.item for row in rows}.values()]) > MAX_REQUESTS:
        raise UserError(f"{options.requests} has {len(names):,} requests, over the limit of {MAX_REQUESTS:,}: split it")
    return names


def select(
    dataset: Dataset, episodes: list[str], owners: list[str], exact: bool, ledger: Ledger, returned: Sequence[bool]
) -> Selection:
    whose = dataset.owners or [""] * len(dataset.ids)
    spellings, earlier = _owners(owners, exact, dataset, ledger)
    named: set[str] = set()
    if episodes:
        before = {name: number for number, request in enumerate(ledger.requests) for name in request["episodes"]}
        known = dict.fromkeys(before, "") | dict(zip(dataset.ids, map(lists.plain_name, whose), strict=True))
        named = {name for written in episodes for name in _episodes(written, known, dataset)}
        earlier, named = earlier + [before[name] for name in named & before.keys()], named - before.keys()
    hit = [name in named or owner in spellings for name, owner in zip(dataset.ids, whose, strict=True)]
    records = {one.id for one, wanted in zip(dataset.trajectories, hit, strict=True) if wanted}
    gone = ledger.removed("records") if any(returned) else set()
    chosen = [one.id in records and one.id not in gone for one in dataset.trajectories]
    people = spellings if exact else {*map(lists.same_name, spellings)}
    copies = sum(taken and not wanted for taken, wanted in zip(chosen, hit, strict=True))
    return Selection(chosen, sorted(people), earlier, copies, sorted(spellings))


def near_misses(names: Sequence[str], among: Sequence[str]) -> list[str]:
    """Other owners, whose names differ from one of these only as 007 and 7.0 differ from 7."""
    same, loose = {*map(lists.same_name, names)}, {*map(lists.loose_name, names)}
    return sorted(one for one in {*among} if lists.loose_name(one) in loose and lists.same_name(one) not in same)


def _episodes(written: str, known: dict[str, str], dataset: Dataset) -> set[str]:
    path = Path(written).expanduser()
    if not (in_file := lists.is_file(path)) and written not in known and path.suffix in (".txt", ".csv", ".tsv"):
        raise UserError(f"--episodes {written}: there is no such file")
    text, origin = (lists.read_text(path), written) if in_file else (written, "--episodes")
    return named_episodes(text, origin, known, headers_of(dataset, "episode"), typed=not in_file)


def _owners(written: list[str], exact: bool, dataset: Dataset, ledger: Ledger) -> tuple[set[str], list[int]]:
    """The dataset's spellings of those who are new, and the requests that removed the others."""
    form: Callable[[str], str] = str if exact else lists.same_name
    everyone, before = set(dataset.owners or ()), dict[str, int]()
    for number, request in enumerate(ledger.requests):
        removed = {*map(lists.same_name, request["owners"])}
        loosely = {text for text in written if lists.same_name(text) in removed} | removed
        before |= dict.fromkeys(map(form, [*loosely, *request["exact_owners"]]), number)
    known = {*map(form, everyone), *before}
    if written and not known:
        raise UserError("the dataset has no owner column: name it with --column owner=NAME, or pass --episodes")
    names = {form(name) for text in written for name in ([text] if exact or form(text) in known else text.split(","))}
    for name in sorted(names - known):
        alike = [one for one in sorted(everyone | before.keys()) if lists.loose_name(one) == lists.loose_name(name)]
        advice = f", but it has {', '.join(map(repr, alike))}. If that is the same person, name them so"
        raise UserError(f"the dataset has no owner {name!r}{advice * bool(alike)}")
    done = ledger.removed_owners(dataset) - ledger.still_held(dataset)
    new = {owner for owner in everyone - done if form(owner) in names}
    return new, [before[name] for name in names - {*map(form, new)}]
