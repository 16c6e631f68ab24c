"""Try a method on stand-in owners of the same log, since one person's few episodes cannot show whether it works.

The owners fall into four folds. Each stand-in agent never sees one fold, and then unlearns the next. So every owner
gives a score as someone who was removed, and one as someone who was never seen.
"""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np

from vestige.records.trajectories import Trajectories
from vestige.runtime.keys import content_key
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry, Store
from vestige.training.d3rlpy.replay import checkpoints_in, replay_job
from vestige.training.trainer import Spec, Training
from vestige.unlearning.trainer import Unlearner
from vestige.workflows.deletion.log.people import sample_of_owners, score_people
from vestige.workflows.deletion.log.references import References
from vestige.workflows.deletion.log.request import LogRequest
from vestige_analysis.evidence.person import STAGES

TRIAL_VERSION, DISCRETE_TRIAL_VERSION, STAND_IN_STREAM = 1, 2, 4
FOLDS, PAIRS = 4, 4  # the second counts the references that never saw a person
FEWEST_OWNERS, MOST_OWNERS = 50, 400
MOST_GROWTH = 1.5  # once the log has grown or shrunk by this factor, the trial is run again


@dataclass(frozen=True, eq=False)
class Trial:
    key: str
    unlearner: Unlearner | None  # without one, the trial only shows how people score whom an agent never saw
    stored: Entry | None
    folds: list[Trajectories]
    jobs: dict[int, Training]  # the stand-in agents, unless the result is stored

    @property
    def updates(self) -> list[int]:
        return [job.steps + (self.unlearner.updates if self.unlearner else 0) for job in self.jobs.values()]


def is_for_one_person(request: LogRequest) -> bool:
    """Whether each record is about all the episodes of one owner, in a log that has enough others."""

    def owners_of(episodes: Trajectories) -> set[str | None]:
        return {*map(episodes.owners.get, episodes.ids)}

    staying, leaving = owners_of(request.retained), [owners_of(own.forgotten) for own in request.each]
    gone = owners_of(request.forgotten) - staying
    single = all(len(owners) == 1 and owners <= gone for owners in leaving)
    return single and not request.held_out and len(staying) >= FEWEST_OWNERS


def plan_trial(request: LogRequest, store: Store, unlearner: Unlearner | None, pairs: int) -> Trial:
    method = unlearner and unlearner.description
    version = DISCRETE_TRIAL_VERSION if request.original.choices else TRIAL_VERSION
    key = content_key("attacks", version, recipe=request.original.key, log=log_of(request), method=method, pairs=pairs)
    retained, stored = request.retained, store.get(key)
    if stored and abs(math.log(len(retained) / stored.facts["episodes"])) < math.log(MOST_GROWTH):
        return Trial(key, unlearner, stored, [], {})
    owners = [*sample_of_owners(retained, MOST_OWNERS, math.inf).values()]
    folds = [Trajectories([*chain(*owners[n::FOLDS])], retained.owners) for n in range(FOLDS)]
    specs = {n: Spec(f"stand-in {n + 1}", _without(retained, folds[n]), _seed(request, n)) for n in range(FOLDS)}
    return Trial(key, unlearner, None, folds, request.original.trainer().jobs(specs))


def log_of(request: LogRequest) -> str:
    """The same from one request to the next, however the log changes."""
    named = [step["log"] for step in request.ledger.requests if "log" in step]
    return named[-1] if named else Trajectories(request.log.trajectories).identity


def run_trial(request: LogRequest, trial: Trial, references: References, scheduler: Scheduler) -> Entry:
    """The entry holds sorted scores and names nobody, so it outlives the deletion of any owner."""
    if trial.stored:
        return trial.stored
    agents = {"before": scheduler.complete_each("Training stand-ins", trial.jobs)}
    if trial.unlearner:
        count, specs = trial.unlearner.method.checkpoints, {}
        replays = scheduler.complete_each(
            "Taking checkpoints", {n: replay_job(job, count) for n, job in trial.jobs.items() if count}
        )
        for number, parent in agents["before"].items():
            unseen, leaving = trial.folds[number], trial.folds[(number + 1) % FOLDS]
            kept, seed = _without(request.retained, unseen + leaving), _seed(request, FOLDS + number)
            earlier = checkpoints_in(replays[number]) if count else []
            specs[number] = Spec(f"the method on stand-in {number + 1}", kept, seed, (), parent, leaving, earlier)
        agents["after"] = scheduler.complete_each("Trying the method", trial.unlearner.jobs(specs))
    scores: dict[str, list[np.ndarray]] = {}
    for number in range(FOLDS):
        strangers, removed = (sample_of_owners(trial.folds[n % FOLDS], MOST_OWNERS) for n in (number, number + 1))
        tried = {stage: agents[stage][number] for stage in STAGES if stage in agents}
        for stage, tests in score_people(
            tried, strangers | removed, references, request.original.choices, scheduler
        ).items():
            for test, own in tests.items():
                scores.setdefault(f"{stage}/unseen/{test}", []).append(own[: len(strangers)])
                scores.setdefault(f"{stage}/removed/{test}", []).append(own[len(strangers) :])
    arrays = {name: np.sort(np.concatenate(parts)) for name, parts in scores.items()}
    scheduler.store.put(trial.key, entry := Entry(arrays, {"episodes": len(request.retained)}))
    return entry


def _without(trajectories: Trajectories, others: Trajectories) -> Trajectories:
    left_out = set(others.ids)
    return trajectories.where(name not in left_out for name in trajectories.ids)


def _seed(request: LogRequest, number: int) -> int:
    return derived(request.options.seed, STAND_IN_STREAM, number)
