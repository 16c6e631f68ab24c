"""The agents that an audit holds a suspect against, what they will cost, and which verdicts they put within reach."""

import os
import time
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch

from vestige.forgetting.case import Case
from vestige.offline import agents
from vestige.offline.shards import shard_of
from vestige.offline.training import TRAINING_VERSION, Training
from vestige.offline.transitions import Transitions
from vestige.offline.updates import updates
from vestige.seeds import derived
from vestige.store import Store, content_key

FOLDS, LEAST_SHARE = 5, 0.6  # a reference leaves out a fold of owners, but trains on this much of what is retained
COUNTS, BUDGET_SECONDS = (20, 10, 5), 480
CALIBRATOR_STEPS = 3000
REFERENCE_STREAM = 1


@dataclass(frozen=True)
class Panel:
    stored: list[str]  # keys of references that earlier requests trained, and that never saw this one's episodes
    jobs: list[Training]
    seconds: float  # that the jobs will take

    def __len__(self) -> int:
        return len(self.stored) + len(self.jobs)


def seconds_per_update(case: Case) -> float:
    """On one core, as a worker has."""
    agent, data, threads = agents.create(case.blueprint, 0), case.retained[:20], torch.get_num_threads()
    agents.fit_scalers(agent, case.retained)
    agent.set_grad_step(case.training["steps"])  # past the warm-ups
    torch.set_num_threads(1)
    try:
        times = [time.perf_counter() for _ in updates(agent, Transitions(agent, data), 13, np.random.default_rng(0))]
    finally:
        torch.set_num_threads(threads)
    return float(np.median(np.diff(times[::2]))) / 2  # some algorithms step the actor every other time


def wall_time(updates: list[int], pace: float) -> float:
    return ceil(len(updates) / (os.cpu_count() or 1)) * max(updates, default=0) * pace


def choose_panel(case: Case, store: Store, pace: float, at_any_cost: bool) -> Panel:
    """The most references that fit the budget. If not even the fewest do, only `at_any_cost` takes them."""
    steps = case.training["steps"]
    if case.held_out:  # one short training calibrates the scores. The held-out episodes stand for "never trained"
        job = Training("calibrator", case.blueprint, case.retained, min(steps, CALIBRATOR_STEPS), _seed(case, 0))
        return Panel([], [job], 0 if store.get(job.key) else job.steps * pace)
    recipe = content_key("recipe", blueprint=case.blueprint, steps=steps, version=TRAINING_VERSION)
    retained = {one.id for one in case.retained}
    found = {
        facts["number"]: key
        for key, facts in store.facts()
        if facts.get("reference") == recipe
        and retained.issuperset(facts["saw"])
        and len(facts["saw"]) >= LEAST_SHARE * len(retained)
        and store.get(key)
    }
    for count in [case.order.references] if case.order.references else COUNTS:
        stored = [found[number] for number in sorted(found)][:count]
        numbers = [number for number in range(2 * count) if number not in found][: count - len(stored)]
        panel = Panel(stored, [_reference(case, n, recipe) for n in numbers], wall_time([steps] * len(numbers), pace))
        if panel.seconds <= BUDGET_SECONDS:
            return panel
    return panel if at_any_cost or case.order.references else Panel([], [], panel.seconds)


def _reference(case: Case, number: int, recipe: str) -> Training:
    """Leaving a fold out lets it serve a later request from that fold too."""
    data = [one for one in case.retained if shard_of(case.owner_of.get(one.id, one.id), FOLDS) != number % FOLDS]
    data = data if len(data) >= LEAST_SHARE * len(case.retained) else case.retained
    marks = {"reference": recipe, "number": number}
    return Training(
        f"reference {number + 1}", case.blueprint, data, case.training["steps"], _seed(case, number + 1), marks=marks
    )


def _seed(case: Case, number: int) -> int:
    return derived(case.order.seed, REFERENCE_STREAM, number)
