"""A request, checked against its agent, dataset and ledger before any work starts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

from pydantic import Field

from vestige.agents.d3rlpy import Blueprint
from vestige.agents.d3rlpy.saved import SavedAgent, open_saved
from vestige.agents.d3rlpy.scalers import unfitted
from vestige.agents.formats import d3
from vestige.probes.wrong_columns import wrong_columns
from vestige.records.logs import open_dataset
from vestige.records.logs.columns import Columns
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import Task, offline_task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.settings import Count, Section, Whole
from vestige.workflows.attacks import AttackNames, NamedAttack
from vestige.workflows.deletion.ledger import Ledger, place_beside, read_ledger
from vestige.workflows.deletion.selection import Selection, select
from vestige_analysis.errors import UserError


class Options(Section):
    agent: Path  # the original
    dataset: str
    columns: Columns
    episodes: list[str]
    owners: list[str]
    exact: bool
    attacks: AttackNames
    train_steps: Count | None = Field(le=100_000_000)
    held_out: str | None
    references: Count | None = Field(ge=3, le=1000)
    env: str | None
    ledger: Path | None
    seed: Whole = Field(lt=2**128)


@dataclass(frozen=True, eq=False)
class DeletionRequest:
    options: Options
    original: SavedAgent
    dataset: Dataset
    ledger: Ledger
    selection: Selection
    held_out: Dataset | None
    task: Task | None
    attacks: list[NamedAttack]

    @cached_property
    def forgotten(self) -> Trajectories:
        return self._usable(self.selection.chosen)

    @cached_property
    def retained(self) -> Trajectories:
        return self._usable(self.kept)

    @cached_property
    def kept(self) -> list[bool]:
        return [not chosen for chosen in self.selection.chosen]

    @cached_property
    def removed(self) -> list[Trajectory]:
        """The forgotten episodes, with their copies and those that hold no whole step."""
        return list(compress(self.dataset.trajectories, self.selection.chosen))

    @cached_property
    def keeps_bounds(self) -> bool:
        return self.ledger.may_keep_bounds(self.original.blueprint, self.removed)

    @cached_property
    def blueprint(self) -> Blueprint:
        return unfitted(self.original.blueprint, self.keeps_bounds)

    @property
    def training(self) -> dict[str, Any]:
        return training_length(self.original, self.options.train_steps)

    def _usable(self, chosen: list[bool]) -> Trajectories:
        distinct = {one.id: one for one in compress(self.dataset.trajectories, chosen) if one.transitions}
        return Trajectories(list(distinct.values()), self.dataset.usable.owners)


def training_length(saved: SavedAgent, given: int | None) -> dict[str, Any]:
    sources = {
        "--train-steps": given,
        "the ensemble": saved.ensemble.get("steps"),
        "the earlier request": saved.first.mark.get("train_steps"),  # shrink-perturb resets the optimiser
        "the optimiser's state": saved.first.optimiser_steps,
    }
    for source, steps in sources.items():
        if steps:
            return {"steps": steps, "source": source}
    raise UserError(f"{saved.path} does not tell how long it trained: pass --train-steps")


def open_request(options: Options) -> DeletionRequest:
    original = open_saved(options.agent)
    ledger, dataset = ledger_of(original, options.ledger), open_dataset(options.dataset, mapping=options.columns)
    original.check_fit(dataset, options.dataset)
    selection = select(dataset, options.episodes, options.owners, options.exact, ledger)
    held_out = open_dataset(options.held_out, mapping=options.columns, like=dataset) if options.held_out else None
    task, attacks = offline_task(options.env) if options.env else None, [*map(NamedAttack.find, options.attacks)]
    request = DeletionRequest(options, original, dataset, ledger, selection, held_out, task, attacks)
    if not any(selection.chosen):  # all of it was removed before
        return request
    ledger.check_nothing_returns(dataset)
    if not request.retained:
        raise UserError("the request leaves no episode to train on: delete the agent instead")
    check_columns(original, dataset, options.columns)
    if held_out:
        original.check_fit(held_out, options.held_out)
        known = {one.id for one in dataset.trajectories} | ledger.removed("records")
        if shared := sum(one.id in known for one in held_out.distinct):
            raise UserError(f"{shared:,} episodes of {options.held_out} were trained on, so they are not held out")
    if task and (size := task.observation_space.shape[0]) != dataset.trajectories[0].observations[0].size:
        raise UserError(f"the observations of {options.env} have {size} numbers, unlike the agent's")
    return request


def check_columns(saved: SavedAgent, dataset: Dataset, mapping: Columns) -> None:
    """An agent that was retrained on columns in another order could not take the place of the original."""
    if mapping.keys() & set(roles := ("observation", "action")):
        agent = d3.of_model(*(one.agent for one in saved.members.values())).fit_log(dataset)
        if problem := wrong_columns(agent, dataset.usable, {role: dataset.names_of(role) for role in roles}):
            raise UserError(problem)


def ledger_of(saved: SavedAgent, given: Path | None) -> Ledger:
    """An agent that `forget` wrote says so, and is never taken without its ledger."""
    earlier = saved.ensemble.get("requests") or saved.first.mark.get("requests")
    if not (given or earlier):
        return Ledger([], {})
    if not (given or place_beside(saved.path).exists()):
        raise UserError(f"{saved.path} comes from an earlier request, whose ledger is not beside it: pass --ledger")
    ledger = read_ledger(place := given or place_beside(saved.path))
    if saved.sha256 != ledger.requests[-1]["agent"]:  # a ledger speaks only for the agent that it ends with
        raise UserError(f"the last request in {place} did not give {saved.path}: use its latest agent, or no ledger")
    return ledger
