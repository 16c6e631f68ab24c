"""Train each agent of a plan, and replace those that fail to learn."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from vestige.online.plan import Plan, Slot
from vestige.online.training import WEIGHTS, Training
from vestige.scheduler import Scheduler
from vestige.store import Arrays, Entry, LazyArrays


@dataclass(frozen=True)
class Agent:
    """A slot with every attempt made for it. The last attempt is the one that the study uses."""

    slot: Slot
    attempts: list[Entry]
    key: str = ""  # of the last attempt

    @property
    def learned(self) -> bool | None:
        return self.attempts[-1].facts["learned"]

    @property
    def weights(self) -> Arrays:
        arrays = self.attempts[-1].arrays
        return LazyArrays(
            lambda: {name.removeprefix(WEIGHTS): arrays[name] for name in sorted(arrays) if name.startswith(WEIGHTS)}
        )


def first_trainings(plan: Plan) -> list[Training]:
    config = plan.config
    return [
        Training(slot.name, plan.task, config.recipe, slot.records, slot.seeds, config.gpus, plan.defence)
        for slot in plan.targets + plan.shadows
    ]


def train_agents(plan: Plan, scheduler: Scheduler) -> list[Agent]:
    """The targets, then the shadows."""
    trainings = first_trainings(plan)
    entries = scheduler.complete("Training", trainings, retry=Training.replacement)
    slots = plan.targets + plan.shadows
    found = [(job, stored_attempts(job, entries.get)[0]) for job in trainings]
    return [
        Agent(slot, attempts, replace(job, attempt=len(attempts) - 1).key)
        for slot, (job, attempts) in zip(slots, found, strict=True)
    ]


def stored_attempts(first: Training, get: Callable[[str], Entry | None]) -> tuple[list[Entry], Training | None]:
    """The attempts that exist for a slot, and the one still to be made, if any."""
    attempts: list[Entry] = []
    job: Training | None = first
    while job and (entry := get(job.key)):
        attempts.append(entry)
        job = job.replacement(entry)
    return attempts, job
