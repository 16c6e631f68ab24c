"""What a worker does: a job turns what it carries into one entry of the store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `vestige --help` must not wait for NumPy
    from vestige.runtime.store import Entry


@dataclass(frozen=True)
class Progress:
    share: float  # of the most work that the job can take
    note: str = ""
    snapshot: "Callable[[], Entry] | None" = None  # a job that offers one takes it back as `run(checkpoint)`
    measure: "Callable[[], dict[str, float]] | None" = None  # its step, losses and return. Few reports are passed on
    metrics: dict[str, float] | None = None  # what `measure` gave


@dataclass(frozen=True)
class Checkpoint:
    entry: "Entry"


@dataclass(frozen=True, eq=False)
class Job:
    """A job travels to its worker whole, and its entry travels back: workers need no shared disk."""

    label: str
    key: str
    run: "Callable[..., Iterator[Progress | Entry]]"  # yields any number of progress reports, and then the entry
    # Jobs with the same trainer can share a GPU through its `fit_stack`, which takes their specs.
    stack: tuple[Any, Any] | None = field(default=None, kw_only=True)
    facts: dict[str, Any] = field(default_factory=dict, kw_only=True)  # for its entry, unless that has its own


News = Iterator[tuple[int, "Progress | Entry"]]  # of several jobs, each by its place among them


@dataclass(frozen=True)
class PlannedAgent:
    """An agent that a command needs, and whether the store already holds it."""

    name: str
    records: int
    max_frames: int  # for an offline agent, its updates; 0 where a user's function decides
    stored: bool
