"""Which episodes a request names."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vestige.records import lists
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.episode_lists import headers_of, named_episodes
from vestige.workflows.deletion.ledger import Ledger
from vestige_analysis.errors import UserError


@dataclass(frozen=True)
class Selection:
    chosen: list[bool]  # for each episode of the dataset
    owners: list[str]  # as the ledger will know them
    earlier: list[int]  # for each name that an earlier request has dealt with, that request's place in the ledger
    copies: int  # episodes that were not named, but equal one that was
    spellings: list[str]  # of the owners, as the dataset has them


def select(dataset: Dataset, episodes: list[str], owners: list[str], exact: bool, ledger: Ledger) -> Selection:
    if not episodes and not owners:
        raise UserError("name what to remove, with --episodes or --owner")
    ledger.check_ids(dataset)
    whose = dataset.owners or [""] * len(dataset.ids)
    before = {name: number for number, request in enumerate(ledger.requests) for name in request["episodes"]}
    known = dict.fromkeys(before, "") | dict(zip(dataset.ids, map(lists.plain_name, whose), strict=True))
    named = {name for written in episodes for name in _episodes(written, known, dataset)}
    spellings, earlier = _owners(owners, exact, dataset, ledger)
    earlier, named = earlier + [before[name] for name in named & before.keys()], named - before.keys()
    hit = [name in named or owner in spellings for name, owner in zip(dataset.ids, whose, strict=True)]
    records = {one.id for one, wanted in zip(dataset.trajectories, hit, strict=True) if wanted}
    chosen = [one.id in records for one in dataset.trajectories]
    people = spellings if exact else {*map(lists.plain_name, spellings)}
    return Selection(chosen, sorted(people), earlier, sum(chosen) - sum(hit), sorted(spellings))


def _episodes(written: str, known: dict[str, str], dataset: Dataset) -> set[str]:
    path = Path(written).expanduser()
    if not (in_file := lists.is_file(path)) and written not in known and path.suffix in (".txt", ".csv", ".tsv"):
        raise UserError(f"--episodes {written}: there is no such file")
    text, origin = (lists.read_text(path), written) if in_file else (written, "--episodes")
    return named_episodes(text, origin, known, headers_of(dataset, "episode"), typed=not in_file)


def _owners(written: list[str], exact: bool, dataset: Dataset, ledger: Ledger) -> tuple[set[str], list[int]]:
    """The dataset's spellings of those who are new, and the requests that removed the others."""
    form: Callable[[str], str] = str if exact else lists.plain_name
    everyone, before = set(dataset.owners or ()), dict[str, int]()
    for number, request in enumerate(ledger.requests):
        loosely = {text for text in written if lists.plain_name(text) in request["owners"]} | {*request["owners"]}
        before |= dict.fromkeys(map(form, [*loosely, *request["exact_owners"]]), number)
    known = {*map(form, everyone), *before}
    if written and not known:
        raise UserError("the dataset has no owner column: name it with --column owner=NAME, or pass --episodes")
    names = {form(name) for text in written for name in ([text] if exact or form(text) in known else text.split(","))}
    for name in sorted(names - known):
        near = [repr(owner) for owner in sorted(everyone) if lists.plain_name(owner) == lists.plain_name(name)]
        raise UserError(f"the dataset has no owner {name!r}" + f", but it has {', '.join(near)}" * bool(near))
    new = {owner for owner in everyone - ledger.removed_owners(dataset) if form(owner) in names}
    return new, [before[name] for name in names - {*map(form, new)}]
