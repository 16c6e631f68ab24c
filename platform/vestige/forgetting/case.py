"""A request, checked against its agent, dataset and ledger before any work starts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

from pydantic import Field

from vestige.forgetting.holding import Holding, hash_of, open_holding
from vestige.forgetting.ledger import Ledger, place_beside, read_ledger
from vestige.forgetting.selection import Selection, select
from vestige.lists import plain_name
from vestige.offline import agents
from vestige.offline.algorithms import Blueprint
from vestige.offline.datasets import Dataset, open_dataset
from vestige.offline.tasks import Task, open_task
from vestige.offline.trajectories import Trajectory
from vestige.settings import Count, Section, Whole
from vestige_analysis.errors import UserError


class Order(Section):
    agent: Path  # the original
    dataset: str
    episodes: list[str]
    owners: list[str]
    train_steps: Count | None = Field(le=100_000_000)
    held_out: str | None
    references: Count | None = Field(ge=3, le=1000)
    env: str | None
    ledger: Path | None
    seed: Whole = Field(lt=2**128)


@dataclass(frozen=True, eq=False)
class Case:
    order: Order
    original: Holding
    dataset: Dataset
    ledger: Ledger
    selection: Selection
    held_out: Dataset | None
    task: Task | None

    @cached_property
    def forgotten(self) -> list[Trajectory]:
        return self._usable(self.selection.chosen)

    @cached_property
    def retained(self) -> list[Trajectory]:
        return self._usable(self.kept)

    @cached_property
    def kept(self) -> list[bool]:
        return [not chosen for chosen in self.selection.chosen]

    @cached_property
    def blueprint(self) -> Blueprint:
        return agents.unfitted(self.original.first.agent, self.forgotten)

    @cached_property
    def owner_of(self) -> dict[str, str]:
        """By hash. Empty without owners."""
        sets = [one for one in (self.held_out, self.dataset) if one and one.owners]
        return {
            one.id: plain_name(name)
            for data in sets
            for one, name in zip(data.trajectories, data.owners or (), strict=True)
        }

    @property
    def training(self) -> dict[str, Any]:
        return training_length(self.original, self.order.train_steps)

    def _usable(self, chosen: list[bool]) -> list[Trajectory]:
        return list({one.id: one for one in compress(self.dataset.trajectories, chosen) if one.transitions}.values())


def training_length(holding: Holding, given: int | None) -> dict[str, Any]:
    saved = holding.first
    sources = {
        "--train-steps": given,
        "the ensemble": holding.ensemble.get("steps"),
        "the earlier request": saved.mark.get("train_steps"),  # scrub resets the optimiser
        "the optimiser's state": saved.optimiser_steps,
    }
    for source, steps in sources.items():
        if steps:
            return {"steps": steps, "source": source}
    raise UserError(f"{holding.path} does not tell how long it trained: pass --train-steps")


def open_case(order: Order) -> Case:
    original = open_holding(order.agent)
    ledger, dataset = ledger_of(original, order.ledger), open_dataset(order.dataset)
    original.check_fit(dataset, order.dataset)
    selection = select(dataset, order.episodes, order.owners, ledger)
    held_out = open_dataset(order.held_out) if order.held_out else None
    case = Case(order, original, dataset, ledger, selection, held_out, open_task(order.env) if order.env else None)
    if not any(selection.chosen):  # all of it was removed before
        return case
    ledger.check_nothing_returns(dataset)
    if not case.retained:
        raise UserError("the request leaves no episode to train on: delete the agent instead")
    if held_out:
        original.check_fit(held_out, order.held_out)
        known = {one.id for one in dataset.trajectories} | ledger.removed("records")
        if shared := sum(one.id in known for one in held_out.distinct):
            raise UserError(f"{shared:,} episodes of {order.held_out} were trained on, so they are not held out")
    if case.task and case.task.observation_size != dataset.trajectories[0].observations[0].size:
        raise UserError(
            f"the observations of {order.env} have {case.task.observation_size} numbers, unlike the agent's"
        )
    return case


def ledger_of(holding: Holding, given: Path | None) -> Ledger:
    """An agent that `forget` wrote says so, and is never taken without its ledger."""
    earlier = holding.ensemble.get("requests") or holding.first.mark.get("requests")
    if not (given or earlier):
        return Ledger([], {})
    if not (given or place_beside(holding.path).exists()):
        raise UserError(f"{holding.path} comes from an earlier request, whose ledger is not beside it: pass --ledger")
    ledger = read_ledger(place := given or place_beside(holding.path))
    own = hash_of(holding.files)
    if own != ledger.requests[-1]["agent"] and (earlier or own in {one["original"] for one in ledger.requests}):
        raise UserError(
            f"the last request in {place} did not give {holding.path}: use its latest agent, or its own ledger"
        )
    return ledger
