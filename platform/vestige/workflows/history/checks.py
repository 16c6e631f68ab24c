"""Stop a training on a log that would bring back someone who was removed, or weaken a guarantee."""

from collections.abc import Collection, Sequence
from itertools import compress

from vestige.records.logs.dataset import Dataset
from vestige.records.names import loose_name
from vestige.workflows.history.ledger import UNITS, Ledger
from vestige_analysis.errors import UserError
from vestige_analysis.results.privacy import Privacy


def check_still_held(ledger: Ledger, dataset: Dataset, leaving: Collection[str]) -> None:
    if owners := ledger.still_held(dataset) - {*leaving}:
        raise UserError(
            f"{min(owners)!r} was removed, but the dataset now gives them episodes that the agent has trained on: "
            f"run `vestige forget` with --owner {min(owners)!r}"
        )


def check_newcomers(ledger: Ledger, dataset: Dataset, kept: Sequence[bool], exact: bool) -> None:
    """Another export may spell a removed 7 as 007, or rename them. To keep or drop those episodes is a guess."""
    removed = {*map(loose_name, ledger.removed("owners") | ledger.removed("exact_owners"))}
    if removed and not dataset.owners and {*dataset.usable_among(kept).ids} - {*ledger.ids.values()}:
        raise UserError(
            "the dataset has new episodes and no owners, so those who were removed cannot be kept out: "
            "name their column with --column owner=NAME"
        )
    if exact or not (dataset.owners and ledger.requests):
        return
    rows, gone = [*compress(zip(dataset.owners, dataset.ids, dataset.trajectories, strict=True), kept)], ledger.gone
    newcomers = {owner for owner, _, _ in rows} - {owner for owner, name, _ in rows if name in ledger.ids}
    with_episodes = {owner for owner, _, episode in rows if episode.id in gone}
    if removed:
        with_episodes |= {*compress(dataset.owners, ledger.returned(dataset))}
    for owner in sorted(newcomers):
        if loose_name(owner) in removed or owner in with_episodes:
            sign = "whose name is nearly that" if loose_name(owner) in removed else "who has episodes"
            raise UserError(
                f"the dataset has a new owner {owner!r}, {sign} of one who was removed. If it is the same person, "
                f"run `vestige forget` with --owner {owner!r}. If not, pass --exact"
            )


def check_same_unit(ledger: Ledger, claim: Privacy | None) -> None:
    """A guarantee for each episode would be none for a person who has several."""
    earlier = ledger.requests[-1].get("privacy") if ledger.requests else None
    if earlier and claim and UNITS.index(claim["unit"]) < UNITS.index(unit := earlier["unit"]):
        raise UserError(
            f"the agent has a guarantee for each {unit}, and this dataset names no {unit}s: name their column with "
            f"--column {unit}=NAME"
        )
