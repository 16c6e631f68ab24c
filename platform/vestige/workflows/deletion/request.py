"""A request, checked against its agent, dataset and ledger before any work starts."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

from vestige.agents.saved import Saved, is_outside
from vestige.records.logs import open_dataset
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.mentions import Mentions
from vestige.records.logs.time_outs import ending_as_known
from vestige.records.names import loose_name
from vestige.records.tasks import Task, offline_task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.workflows.attacks import NamedAttack, find_attacks
from vestige.workflows.deletion.d3rlpy_recipe import D3rlpyRecipe
from vestige.workflows.deletion.ledger import Ledger, place_beside, read_ledger
from vestige.workflows.deletion.options import Options
from vestige.workflows.deletion.own_recipe import OwnRecipe
from vestige.workflows.deletion.recipe import Recipe
from vestige.workflows.deletion.selection import Owners, Selection, named_owners, near_misses, select
from vestige_analysis.errors import UserError


@dataclass(frozen=True, eq=False)
class DeletionRequest:
    options: Options
    recipe: Recipe
    log: Dataset  # as its file has it
    dataset: Dataset  # as the agent takes it, with the same ids
    ledger: Ledger
    selection: Selection
    returned: list[bool]  # for each episode: whether an earlier request removed it, or its owner
    kept: list[bool]
    listed: list[Selection]  # from a file of requests, each by itself
    held_out: Dataset | None
    task: Task | None
    attacks: list[NamedAttack]
    mentions: Mentions  # of the removed owners, in the rows that are kept

    @property
    def original(self) -> Saved:
        return self.recipe.original

    @cached_property
    def forgotten(self) -> Trajectories:
        """An episode that equals a retained one is not among them: the new agent learns the same from that one."""
        episodes, retained = self.dataset.usable_among(self.selection.chosen), {*self.retained.ids}
        return episodes.where(name not in retained for name in episodes.ids)

    @cached_property
    def retained(self) -> Trajectories:
        return self.dataset.usable_among(self.kept)

    @cached_property
    def removed(self) -> list[Trajectory]:
        """All that the request takes out of the dataset, with copies and with those that hold no whole step."""
        return list(compress(self.dataset.trajectories, self.selection.chosen))

    @cached_property
    def equal_retained(self) -> list[str]:
        """The ids of the removed episodes that equal another owner's, which stays."""
        kept = {episode.id for episode in compress(self.dataset.trajectories, self.kept)}
        names = compress(self.dataset.ids, self.selection.chosen)
        return [name for name, episode in zip(names, self.removed, strict=True) if episode.id in kept]

    @cached_property
    def near_misses(self) -> list[str]:
        return near_misses(self.selection.spellings, [*compress(self.dataset.owners or (), self.kept)])

    @cached_property
    def name_remains_in(self) -> dict[str, int]:
        """By unread column, the retained cells that hold the name of an owner whom this request removes."""
        return dict(sum((Counter(self.mentions.get(name)) for name in self.selection.spellings), Counter()))

    @cached_property
    def added(self) -> set[str]:
        """The retained episodes that have come since the agent was made, if it says what it trained on."""
        known = _trained_on(self.original, self.ledger)
        return {*self.retained.ids} - known if known else set()

    @cached_property
    def came_back(self) -> dict[str, list[str]]:
        owners = sorted({*compress(self.dataset.owners or (), self.returned)})
        return {"owners": owners, "episodes": [*compress(self.dataset.ids, self.returned)]}

    @cached_property
    def each(self) -> "list[DeletionRequest]":
        """One for each record. They share the removal, and so what is retained."""
        return [replace(self, selection=one, listed=[]) for one in self.listed if any(one.chosen)] or [self]


def open_request(options: Options) -> DeletionRequest:
    """A request that names nothing only takes in new episodes, or trains shards."""
    recipe = _recipe(options)
    ledger = ledger_of(recipe.original, options.ledger)
    log = open_dataset(options.dataset, mapping=options.columns, width=recipe.width)
    log = ending_as_known(log, _trained_on(recipe.original, ledger) | ledger.removed("records"))
    dataset = recipe.fed(log, options.dataset)
    ledger.check_ids(dataset)
    returned, owners = ledger.returned(dataset), Owners(dataset, ledger, options.exact)
    names = named_owners(options, dataset, owners)
    selection = select(dataset, options.episodes, owners.find(names), options.exact, ledger, returned)
    listed = [
        select(dataset, [], owners.find([name]), options.exact, ledger, returned) for name in names if options.requests
    ]
    kept = [not (chosen or back) for chosen, back in zip(selection.chosen, returned, strict=True)]
    held_out = None
    if options.held_out:
        held_out = recipe.fed(open_dataset(options.held_out, mapping=options.columns, like=log), options.held_out)
        known = {episode.id for episode in dataset.trajectories} | ledger.removed("records")
        held_out = _never_trained_on(held_out, known, options.held_out)
    task, attacks = (
        offline_task(options.env) if options.env else None,
        find_attacks(options.attacks, options.parameters),
    )
    mentions = log.mentions(kept, selection.spellings) if log.mentions else {}
    parts = ledger, selection, returned, kept, listed, held_out, task, attacks, mentions
    request = DeletionRequest(options, recipe, log, dataset, *parts)
    recipe.mind_the_bounds(ledger, [one for one, stays in zip(dataset.trajectories, kept, strict=True) if not stays])
    for owner in sorted(ledger.still_held(dataset) - {*selection.spellings}):
        raise UserError(
            f"{owner!r} was removed, but the dataset now gives them episodes that the agent has trained on: "
            f"run `vestige forget` with --owner {owner!r}"
        )
    if selection.earlier and not any(selection.chosen):  # all of it was removed before
        return request
    _check(request)
    return request


def _trained_on(agent: Saved, ledger: Ledger) -> set[str]:
    """The hashes of its episodes, if its history says."""
    shards = agent.shard_records().values() if agent.ensemble else ()
    return {name for names in shards for name in names} or {*ledger.ids.values()}


def _never_trained_on(held_out: Dataset, known: set[str], origin: str) -> Dataset:
    """Short episodes of different people may be equal by chance. If half of them are, this is the wrong file."""
    others = [episode for episode in held_out.distinct if episode.id not in known]
    if (shared := len(held_out.distinct) - len(others)) >= len(others):
        raise UserError(f"{shared:,} episodes of {origin} were trained on, so they are not held out")
    unseen = [episode.id not in known for episode in held_out.trajectories]
    return replace(
        held_out,
        trajectories=[*compress(held_out.trajectories, unseen)],
        own_ids=[*compress(held_out.ids, unseen)],
        owners=held_out.owners and [*compress(held_out.owners, unseen)],
    )


def _recipe(options: Options) -> Recipe:
    if options.train:
        return OwnRecipe(options)
    if is_outside(options.agent):
        raise UserError(f"{options.agent} is not a d3rlpy agent: name the function that trained it with --trainer")
    return D3rlpyRecipe(options)


def _check(request: DeletionRequest) -> None:
    options, dataset = request.options, request.dataset
    if not request.retained:
        raise UserError("the request leaves no episode to train on: delete the agent instead")
    check_newcomers(request)
    if isinstance(request.recipe, D3rlpyRecipe):
        request.recipe.check_columns(dataset, options.columns)
    if request.task and request.task.observation_space.shape[0] != request.log.trajectories[0].observations[0].size:
        size = request.task.observation_space.shape[0]
        raise UserError(
            f"the observations of {options.env} have {size} numbers, unlike the agent's. Name the task of the "
            "dataset, or leave --env out"
        )


def check_newcomers(request: DeletionRequest) -> None:
    """Another export may spell a removed 7 as 007, or rename them. To keep or drop those episodes is a guess."""
    ledger, dataset = request.ledger, request.dataset
    removed = {*map(loose_name, ledger.removed("owners") | ledger.removed("exact_owners"))}
    if removed and request.added and not dataset.owners:
        raise UserError(
            "the dataset has new episodes and no owners, so those who were removed cannot be kept out: "
            "name their column with --column owner=NAME"
        )
    if request.options.exact or not (dataset.owners and ledger.requests):
        return
    rows, gone = (
        [*compress(zip(dataset.owners, dataset.ids, dataset.trajectories, strict=True), request.kept)],
        ledger.gone,
    )
    newcomers = {owner for owner, _, _ in rows} - {owner for owner, name, _ in rows if name in ledger.ids}
    with_episodes = {owner for owner, _, episode in rows if episode.id in gone}
    with_episodes |= {*request.came_back["owners"]} if removed else set()
    for owner in sorted(newcomers):
        if loose_name(owner) in removed or owner in with_episodes:
            sign = "whose name is nearly that" if loose_name(owner) in removed else "who has episodes"
            raise UserError(
                f"the dataset has a new owner {owner!r}, {sign} of one who was removed. If it is the same person, "
                f"run `vestige forget` with --owner {owner!r}. If not, pass --exact"
            )


def ledger_of(saved: Saved, given: Path | None) -> Ledger:
    """A .d3 or an ensemble that `forget` wrote says so, and is never taken without its ledger."""
    beside = place_beside(saved.path)
    unmarked = not saved.mark and beside.exists() and read_ledger(beside).requests[-1]["agent"] == saved.sha256
    if not (given or saved.mark.get("requests") or unmarked):
        return Ledger([], {})
    if not (given or beside.exists()):
        raise UserError(f"{saved.path} comes from an earlier request, whose ledger is not beside it: pass --ledger")
    ledger = read_ledger(place := given or beside)
    if saved.sha256 != ledger.requests[-1]["agent"]:  # a ledger speaks only for the agent that it ends with
        raise UserError(f"the last request in {place} did not give {saved.path}: use its latest agent, or no ledger")
    for problem in ledger.breaks():
        raise UserError(f"the ledger {place} is not as Vestige wrote it: {problem}")
    return ledger
