"""A request to remove maps, checked against the list of members and the agent's ledger."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import Field

from vestige.agents.formats import open_agent
from vestige.agents.saved import Saved, locate
from vestige.records import lists
from vestige.records.members import Listed, lists_seeds, read_list, seeds_in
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
    before, members = ledger.removed("records"), {maps[seed] for seed, _ in rows}
    for seed in [seed for seed in named if maps[seed] not in members | before]:
        raise UserError(
            f"the seed {seed} gives none of the maps that {listed} lists, so there is nothing to remove for it. "
            "Check the seed"
        )
    owners = {*map(lists.plain_name, options.owners)}
    for owner in sorted(owners - {owner for _, owner in rows} - ledger.removed("owners")):
        raise UserError(f"{listed} has no owner {owner}. Write the name as it stands in the list's owner column")
    wanted = {maps[seed] for seed in named} | {maps[seed] for seed, owner in rows if owner in owners}
    earlier = {n for n, one in enumerate(ledger.requests) if wanted & {*one["records"]} or owners & {*one["owners"]}}
    wanted, starts = wanted - before, audit.lists.starts
    ids, stranger = np.array(starts.ids), ~audit.member
    chosen = ~np.isin(ids, [*before]) & (audit.member | (stranger.cumsum() <= STRANGERS))
    removed = np.isin(ids[chosen], [*wanted])
    if not (retained := audit.member[chosen] & ~removed).any():
        raise UserError("the request removes every map, and would leave nothing to train on. Delete the agent instead")
    gone, kept = ([row for row in rows if maps[row[0]] in side] for side in (wanted, members - wanted - before))
    pool = replace(starts.where(chosen), owners={}, task=portable(task) if options.train else task)
    return MapRequest(
        options, audit, original, ledger, pool, removed, retained, gone, kept, len(rows) - len(gone + kept), earlier
    )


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
