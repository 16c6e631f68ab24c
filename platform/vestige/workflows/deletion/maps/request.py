"""A request to remove maps, checked against the list of members and the agent's ledger."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vestige.agents.outside_ensemble import SavedAgent, open_saved_agent
from vestige.records import lists
from vestige.records.members import Listed, lists_seeds, read_list, seeds_in
from vestige.records.names import check_letter_case, is_surname_first, plain_name
from vestige.records.starts import Starts, read_start
from vestige.records.tasks import portable
from vestige.runtime.store import Store
from vestige.workflows.audit.in_environment import InEnvironment, in_environment
from vestige.workflows.audit.options import AuditedOptions
from vestige.workflows.deletion.options import ForgetOptions
from vestige.workflows.history.history import NO_LEDGER, history_of
from vestige.workflows.history.ledger import Ledger
from vestige_analysis.errors import UserError

STRANGERS = 200  # maps that no agent trained on, among which the removed ones are ranked


@dataclass(frozen=True, eq=False)
class MapRequest:
    audit: InEnvironment  # of the original, on all members
    original: SavedAgent
    owners: list[str]  # that it names
    pool: Starts  # the members and some strangers
    removed: np.ndarray  # for each map of the pool
    retained: np.ndarray
    gone: Listed  # the rows of the user's list that this request removes
    kept: Listed
    came_back: int  # rows that an earlier request removed
    earlier: set[int]  # the requests that had removed some of what this one names
    held_out: list[str]  # the hashes of the owners' maps among the non-members


def open_request(options: ForgetOptions, store: Store, looks_back: bool = False) -> MapRequest:
    if not lists_seeds(listed := Path(options.members)):
        raise UserError(
            "forget removes records that seeds give, and --members lists files. For files, take them out of the "
            "list and train the agent again"
        )
    original = open_saved_agent(options.agent, options.trust_pickle)
    history = history_of(original, store, options.ledger)
    shared = {name: value for name, value in options if name in AuditedOptions.model_fields}
    as_audited = AuditedOptions(agent="", shadows=0).model_copy(update=shared)
    audit = in_environment(as_audited, original.first, history, leaving_out=NO_LEDGER)
    ledger, rows, task = history.ledger, read_list(listed, of_files=False), audit.records.task
    named = [seed for given in options.seeds for seed, _ in _listed(given)]
    with task.make() as env:  # many seeds give one map, and all of those go
        maps = {seed: read_start(env, int(seed)).id for seed in {*named, *dict(rows)}}
    before, members = ledger.gone, {maps[seed] for seed, _ in rows}
    if unknown := [seed for seed in named if maps[seed] not in members | ledger.removed("records")]:
        raise UserError(
            f"the seed {unknown[0]} gives none of the maps that {listed} lists, so there is nothing to remove for it. "
            "Check the seed"
        )
    outside = read_list(Path(options.non_members), of_files=False) if options.non_members else []
    owners = _named_owners(options, rows + outside, ledger, listed)
    form: Callable[[str], str] = str if options.exact else plain_name
    held_out = {seed for seed, owner in outside if owner and form(owner) in map(form, owners)}
    theirs = np.isin([str(start.seed) for start in audit.records], [*held_out]) & ~audit.member
    gone, kept, earlier = _divided(owners, options.exact, rows, named, maps, ledger)
    came_back = len(rows) - len(gone + kept)
    if looks_back and (latest := history.latest) is not ledger:
        kept = [row for row in kept if not (latest.has_left(*row) or maps[row[0]] in latest.gone)]
    if not kept:
        raise UserError("the request removes every map, and would leave nothing to train on. Delete the agent instead")
    starts, stranger = audit.records, ~audit.member & ~theirs & ~np.isin(audit.records.ids, [*before])
    leaves, stays = (np.isin(starts.ids, [maps[seed] for seed, _ in side]) for side in (gone, kept))
    chosen = leaves | stays | (stranger & (stranger.cumsum() <= STRANGERS))
    removed, retained = (leaves & ~stays)[chosen], stays[chosen]
    pool = replace(starts.where(chosen), task=portable(task) if options.train else task)
    return MapRequest(
        audit, original, owners, pool, removed, retained, gone, kept, came_back, earlier, starts.where(theirs).ids
    )


def _named_owners(options: ForgetOptions, rows: Listed, ledger: Ledger, listed: Path) -> list[str]:
    form: Callable[[str], str] = str if options.exact else plain_name
    present, exactly, names = {owner for _, owner in rows if owner}, ledger.removed("exact_owners"), list[str]()
    known = {*map(form, present | exactly)}
    for text in options.owners:
        whole = options.exact or form(text) in known or is_surname_first(text)
        names += [name.strip() for name in ([text] if whole else text.split(","))]
    if not options.exact:
        check_letter_case(names, present, exactly)
    for name in sorted({*map(form, names)} - known):
        if plain_name(name) not in ledger.removed("owners"):
            raise UserError(
                f"{listed} has no owner {name}. Write the name as it stands in the list's owner column, and pass "
                "--non-members for someone whom only an audit used"
            )
    return names


def _divided(
    names: list[str], exact: bool, rows: Listed, named: list[str], maps: dict[str, str], ledger: Ledger
) -> tuple[Listed, Listed, set[int]]:
    """The rows that go and those that stay, and the requests that had removed some of what this one names.

    Another seed of a named map goes with it, unless that seed is another owner's.
    """
    form: Callable[[str], str] = str if exact else plain_name
    owners, seeds = {*map(form, names)}, {*named}
    loosely, exactly = ledger.removed("owners"), ledger.removed("exact_owners")
    removed_seeds, before = ledger.removed("episodes"), ledger.gone
    by_seed = [request for request in ledger.requests if not (request["owners"] or request["exact_owners"])]
    named_before = {record for request in by_seed for record in request["records"]}
    theirs = {(maps[seed], owner) for seed, owner in rows if seed in seeds}
    unlisted = {maps[seed] for seed in seeds - dict(rows).keys()}
    gone, kept = Listed(), Listed()
    for seed, owner in rows:
        left = owner in exactly or plain_name(owner or "") in loosely
        someone_new = owner and (loosely or exactly) and maps[seed] not in named_before
        if (left and seed not in ledger.ids) or (
            not someone_new and (maps[seed] in before or (seed in removed_seeds and seed not in ledger.ids))
        ):
            continue
        asked = form(owner or "") in owners or (maps[seed], owner) in theirs or maps[seed] in unlisted
        (gone if asked else kept).append((seed, owner))
    wanted = {maps[seed] for seed in seeds}
    earlier = {
        number
        for number, request in enumerate(ledger.requests)
        if wanted & {*request["records"]}
        or seeds & {*request["episodes"]}
        or {*map(plain_name, owners)} & {*request["owners"]}
        or owners & {*map(form, request["exact_owners"])}
    }
    return gone, kept, earlier


def _listed(given: str) -> Listed:
    if lists.is_file(path := Path(given).expanduser()):
        return read_list(path, of_files=False)
    return [*seeds_in(given.replace(",", "\n"), "--seeds")]
