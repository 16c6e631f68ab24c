"""Which episodes a request names."""

from dataclasses import dataclass
from pathlib import Path

from vestige import lists
from vestige.forgetting.ledger import Ledger
from vestige.offline.datasets import Dataset
from vestige_analysis.errors import UserError

COLUMNS = ("episode", "episodes", "episode_id", "episode_ids", "trajectory", "trajectory_id", "id", "ids")


@dataclass(frozen=True)
class Selection:
    chosen: list[bool]  # for each episode of the dataset
    owners: list[str]
    repeated: int  # names that an earlier request has dealt with
    copies: int  # episodes that were not named, but equal one that was
    spellings: list[str]  # of the owners, as the dataset has them


def select(dataset: Dataset, episodes: list[str], owners: list[str], ledger: Ledger) -> Selection:
    if not episodes and not owners:
        raise UserError("name what to remove, with --episodes or --owner")
    ledger.check_ids(dataset)
    whose = [*map(lists.plain_name, dataset.owners or [""] * len(dataset.ids))]
    known = dict.fromkeys(ledger.removed("episodes"), "") | dict(zip(dataset.ids, whose, strict=True))
    named = {name for written in episodes for name in _episodes(written, known)}
    people = _owners(owners, {*whose} - {""} | ledger.removed("owners"))
    repeated = len(named & ledger.removed("episodes")) + len(people & ledger.removed("owners"))
    named, people = named - ledger.removed("episodes"), people - ledger.removed("owners")
    hit = [name in named or owner in people for name, owner in zip(dataset.ids, whose, strict=True)]
    records = {one.id for one, wanted in zip(dataset.trajectories, hit, strict=True) if wanted}
    chosen = [one.id in records for one in dataset.trajectories]
    spellings = sorted({owner for owner in dataset.owners or () if lists.plain_name(owner) in people})
    return Selection(chosen, sorted(people), repeated, sum(chosen) - sum(hit), spellings)


def _episodes(written: str, known: dict[str, str]) -> set[str]:
    """`known` gives each id's owner, if it has one. An id that looks like a range is taken as the id."""
    path = Path(written).expanduser()
    if not (in_file := lists.is_file(path)) and written not in known and path.suffix in (".txt", ".csv", ".tsv"):
        raise UserError(f"--episodes {written}: there is no such file")
    text, origin = (lists.read_text(path), written) if in_file else (written, "--episodes")
    wordy = not in_file or any(" " in name or ":" in name for name in known)
    rows = lists.parse(
        text, origin, "episode", COLUMNS, lambda item: item in known or lists.NUMBERS.fullmatch(item), wordy
    )
    named: set[str] = set()
    for item, owner in rows:
        if owner and not in_file:
            raise UserError(f"--episodes: {owner!r} is no known episode")
        for name in [item] if item in known else map(str, lists.numbers(item)):
            if name not in known:
                raise UserError(f"the dataset has no episode {name}. Its ids are like {', '.join(sorted(known)[:3])}")
            if owner and known[name] != lists.plain_name(owner) and known[name]:
                raise UserError(f"{origin} gives episode {name} to {owner}, and the dataset to someone else")
            named.add(name)
    return named


def _owners(written: list[str], known: set[str]) -> set[str]:
    if written and not known:
        raise UserError("the dataset has no owner column: name episodes with --episodes")
    people = set()
    for text in written:
        for name in map(lists.plain_name, [text] if lists.plain_name(text) in known else text.split(",")):
            if name not in known:
                raise UserError(f"the dataset has no owner {name!r}")
            people.add(name)
    return people
