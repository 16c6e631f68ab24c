"""The one way to make agents: a trainer turns a batch of specs into jobs, each stored under a stable key."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from vestige.agents.agent import Agent
from vestige.runtime.jobs import Job, News, PlannedAgent, Progress
from vestige.runtime.parts import Defence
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
    marks: Mapping[str, Any] = field(default_factory=dict)  # facts by which its entry is found again
    stored: str | None = None  # the key of an agent in the store that serves in its place


class Sizes(NamedTuple):
    """What a defence may know before training. A guarantee may not depend on the true number of members."""

    members: int  # about how many maps or owners an agent trains on
    pool: int = 0
    public: Any = ()  # records that nobody needs to protect
    unit: str = "owner"  # of a log: "group", "owner", or without either "episode"


class Opened(NamedTuple):
    """An agent that has just been trained, on the worker that trained it."""

    agent: Agent
    records: Any  # that it is ready to be asked about
    outcome: str


@dataclass(frozen=True, eq=False)
class Training(Job):
    records: int
    steps: int
    retry: "Callable[[], Training] | None"

    def replacement(self, agent: Entry) -> "Training | None":
        return self.retry() if self.retry and agent.facts.get("learned") is False else None

    def attempts(self, get: Get) -> "tuple[list[tuple[str, Entry]], Training | None]":
        """The keys and entries of the attempts that exist, and the one that is still to be made, if any."""
        if not (entry := get(self.key)):
            return [], self
        later, due = following.attempts(get) if (following := self.replacement(entry)) else ([], None)
        return [(self.key, entry), *later], due


class Trainer(ABC):
    steps: int  # the most frames or updates that one agent takes, or 0 if that is unknown
    defence = Defence()
    keeps_agents = True  # in the store. Otherwise a shadow is probed where it trained, and only its signals are kept
    opens_on_workers = False  # `open` needs nothing that only the driver has

    @abstractmethod
    def key(self, spec: Spec) -> str: ...

    @abstractmethod
    def fit(self, spec: Spec) -> Iterator[Progress | Entry]:
        """It runs on a worker. If its progress offers a snapshot, it takes that back as a second argument."""

    def open(self, agent: Entry, records: Any, seed: int = 0) -> Agent:
        """An agent that it made, ready to be asked about these records. The `seed` decides what it draws itself."""
        raise NotImplementedError

    def save(self, agent: Entry, folder: Path, stem: str, mark: Mapping[str, Any]) -> Path:
        """Write an agent that it made in the user's format, with the `mark` if the format has room for one."""
        raise NotImplementedError

    def defended(self, defence: Defence, sizes: Sizes) -> "Trainer":
        """Itself with a defence that does not bring a training of its own. Call `defence.wrap` for any defence."""
        raise NotImplementedError

    def for_workers(self, records: Any) -> Any:
        """The records as they can be sent to the workers of this trainer."""
        return records

    def fit_and_open(self, spec: Spec, records: Any, *checkpoint: Entry) -> Iterator[Progress | Opened]:
        for news in self.fit(spec, *checkpoint):
            yield Opened(self.open(news, records), records, news.facts["outcome"]) if isinstance(news, Entry) else news

    def seconds_per_update(self, records: Any) -> float:
        """On a nominal laptop, or 0 if that is unknown."""
        return 0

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
        label = f"{spec.label}, attempt {attempt}" if attempt > 1 else spec.label
        stack, size = (self, spec) if self.stack_size else None, len(spec.records) + len(spec.forgotten)
        facts = self.sources(spec).traces | dict(spec.marks)
        return Training(
            label, self.key(spec), partial(self.fit, spec), size, self.steps, retry, stack=stack, facts=facts
        )

    def sources(self, spec: Spec) -> Any:
        """All the records that its entry derives from."""
        return spec.records + spec.forgotten if spec.forgotten else spec.records


def planned(jobs: Iterable[Training], get: Get) -> dict[str, PlannedAgent]:
    """What a dry run lists, by key."""
    pending = [(job, job.attempts(get)[1]) for job in jobs]
    return {job.key: PlannedAgent((due or job).label, job.records, job.steps, not due) for job, due in pending}
