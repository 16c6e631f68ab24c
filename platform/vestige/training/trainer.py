"""The one way to make agents: a trainer turns a batch of specs into jobs, each stored under a stable key."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from vestige.runtime.jobs import Job, News, PlannedAgent, Progress
from vestige.runtime.store import Entry

K = TypeVar("K")
Get = Callable[[str], Entry | None]


@dataclass(frozen=True, eq=False)
class Spec:
    """One agent to be made. A trainer is given these records and no others."""

    label: str
    records: Any  # a RecordSet of the kind that its trainer takes
    seed: int
    spare_seeds: Sequence[int] = ()  # tried in turn while the agent fails to learn
    parent: Entry | None = None  # the agent to start from
    forgotten: Any = ()  # the records to remove from the parent
    checkpoints: Sequence[Entry] = ()  # of the parent's training


@dataclass(frozen=True, eq=False)
class Training(Job):
    records: int
    steps: int
    retry: "Callable[[], Training] | None"

    def replacement(self, agent: Entry) -> "Training | None":
        return self.retry() if self.retry and agent.facts["learned"] is False else None

    def attempts(self, get: Get) -> "tuple[list[tuple[str, Entry]], Training | None]":
        """The keys and entries of the attempts that exist, and the one that is still to be made, if any."""
        if not (entry := get(self.key)):
            return [], self
        later, due = following.attempts(get) if (following := self.replacement(entry)) else ([], None)
        return [(self.key, entry), *later], due


class Trainer(ABC):
    steps: int  # the most frames or updates that one agent takes, or 0 if that is unknown

    @abstractmethod
    def key(self, spec: Spec) -> str: ...

    @abstractmethod
    def fit(self, spec: Spec) -> Iterator[Progress | Entry]:
        """It runs on a worker. If its progress offers a snapshot, it takes that back as a second argument."""

    @property
    def stack_size(self) -> int:
        """How many agents `fit_stack` takes at once. With 0, this trainer has no use for a GPU."""
        return 0

    def fit_stack(self, specs: Sequence[Spec], checkpoints: Sequence[Entry | None], device: str) -> News:
        """Train them together on a device of PyTorch's. No agent may depend on which others are among them."""
        raise NotImplementedError

    def jobs(self, specs: Mapping[K, Spec]) -> dict[K, Training]:
        return {name: self._job(spec, 1) for name, spec in specs.items()}

    def _job(self, spec: Spec, attempt: int) -> Training:
        retry = None
        if spare := spec.spare_seeds:
            retry = partial(self._job, replace(spec, seed=spare[0], spare_seeds=spare[1:]), attempt + 1)
        label, size = spec.label + f", attempt {attempt}" * (attempt > 1), len(spec.records) + len(spec.forgotten)
        stack = (self, spec) if self.stack_size else None
        return Training(label, self.key(spec), partial(self.fit, spec), size, self.steps, retry, stack=stack)


def planned(jobs: Iterable[Training], get: Get) -> dict[str, PlannedAgent]:
    """What a dry run lists, by key."""
    pending = [(job, job.attempts(get)[1]) for job in jobs]
    return {job.key: PlannedAgent((due or job).label, job.records, job.steps, not due) for job, due in pending}
