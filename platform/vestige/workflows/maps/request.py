"""A request to remove maps, checked against the list of members and the agent's ledger."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import Field

from vestige.agents.formats import open_agent
from vestige.agents.saved import Saved, locate
from vestige.records import lists
from vestige.records.members import Listed, lists_seeds, read_list, seeds_in
from vestige.records.names import check_letter_case, is_surname_first, plain_name
from vestige.records.starts import Starts, read_start
from vestige.records.tasks import portable
from vestige.runtime.settings import Count, Section
from vestige.workflows.audit.in_environment import InEnvironment, in_environment
from vestige.workflows.audit.options import Options as AuditOptions
from vestige.workflows.deletion.ledger import LEDGER, Ledger, read_ledger
from vestige_analysis.errors import UserError

STRANGERS = 200  # maps that no agent trained on, among which the removed ones are ranked


class Options(Section):
    """What `forget` takes for maps, beside an audit's options."""

    seeds: list[str]
    owners: list[str]
    exact: bool
    method: str | None
    verify: bool
    train: str | None
    references: Count | None = Field(ge=3, le=1000)
    ledger: Path | None


@dataclass(frozen=True, eq=False)
class MapRequest:
    options: Options
    audit: InEnvironment  # of the original, on all members
    original: Saved
    ledger: Ledger
    pool: Starts  # the members and some strangers
    removed: np.ndarray  # for each map of the pool
    retained: np.ndarray
    gone: Listed  # the rows of the user's list that this request removes
    kept: Listed
    came_back: int  # rows that an earlier request removed
    earlier: set[int]  # the requests that had removed some of what this one names


def open_request(options: Options, arguments: AuditOptions) -> MapRequest:
    if not (options.seeds or options.owners):
        raise UserError("name the maps to remove with --seeds, such as 3,17,40-45, or with --owner")
    if not lists_seeds(listed := Path(str(arguments.members))):
        raise UserError(
            "forget removes records that seeds give, and --members lists files. For files, take them out of the "
            "list and train the agent again"
        )
    path = locate(arguments.agent)[0] if Path(arguments.agent).expanduser().exists() else Path(arguments.agent)
    agent = open_agent(str(path), None, arguments.trust_pickle)
    if not path.exists():
        raise UserError(
            f"{arguments.agent} is not a file, and the deletion record needs the hash of one. Save the agent, and "
            "name that file"
        )
    audit, original = in_environment(arguments, agent), Saved(path, {}, {})
    ledger, rows, task = _ledger(options, original), read_list(listed, of_files=False), audit.lists.starts.task
    named = [seed for given in options.seeds for seed, _ in _listed(given)]
    with task.make() as env:  # many seeds give one map, and all of those go
        maps = {seed: read_start(env, int(seed)).id for seed in {*named, *dict(rows)}}
    before, members = ledger.gone, {maps[seed] for seed, _ in rows}
    if unknown := [seed for seed in named if maps[seed] not in members | ledger.removed("records")]:
        raise UserError(
            f"the seed {unknown[0]} gives none of the maps that {listed} lists, so there is nothing to remove for it. "
            "Check the seed"
        )
    gone, kept, earlier = _divided(options, rows, named, maps, ledger, listed)
    if not kept:
        raise UserError("the request removes every map, and would leave nothing to train on. Delete the agent instead")
    starts, stranger = audit.lists.starts, ~audit.member & ~np.isin(audit.lists.starts.ids, [*before])
    leaves, stays = (np.isin(starts.ids, [maps[seed] for seed, _ in side]) for side in (gone, kept))
    chosen = leaves | stays | (stranger & (stranger.cumsum() <= STRANGERS))
    removed, retained = (leaves & ~stays)[chosen], stays[chosen]
    pool = replace(starts.where(chosen), owners={}, task=portable(task) if options.train else task)
    return MapRequest(
        options, audit, original, ledger, pool, removed, retained, gone, kept, len(rows) - len(gone + kept), earlier
    )


def _divided(
    options: Options, rows: Listed, named: list[str], maps: dict[str, str], ledger: Ledger, listed: Path
) -> tuple[Listed, Listed, set[int]]:
    """The rows that go and those that stay, and the requests that had removed some of what this one names.

    Another seed of a named map goes with it, unless that seed is another owner's.
    """
    form: Callable[[str], str] = str if options.exact else plain_name
    present, exactly = {owner for _, owner in rows if owner}, ledger.removed("exact_owners")
    known = {*map(form, present | exactly)}
    typed = [
        [text] if options.exact or form(text) in known or is_surname_first(text) else text.split(",")
        for text in options.owners
    ]
    options.owners[:] = [name.strip() for names in typed for name in names]
    if not options.exact:
        check_letter_case(options.owners, present, exactly)
    owners, loosely, seeds = {*map(form, options.owners)}, ledger.removed("owners"), {*named}
    for name in sorted(owners - {*map(form, present | exactly)}):
        if plain_name(name) not in loosely:
            raise UserError(f"{listed} has no owner {name}. Write the name as it stands in the list's owner column")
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


def _ledger(options: Options, original: Saved) -> Ledger:
    place = options.ledger or original.path.parent / LEDGER
    if not (options.ledger or place.exists()):
        return Ledger([], {})
    if (ledger := read_ledger(place)).requests[-1]["agent"] != original.sha256:
        raise UserError(f"the last request of {place} did not give this agent: name the latest one")
    for problem in ledger.breaks():
        raise UserError(f"the ledger {place} is broken: {problem}")
    return ledger
