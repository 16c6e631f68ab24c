"""What a worker does: a job turns its own fields into one entry of the store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from vestige.store import Entry


@dataclass(frozen=True)
class Progress:
    share: float  # of the most work that the job can take
    note: str = ""
    snapshot: Callable[[], Entry] | None = None  # a job that offers one takes it back as `run(checkpoint)`


@dataclass(frozen=True)
class Checkpoint:
    entry: Entry


class Job(Protocol):
    """A job travels to its worker whole, and its entry travels back: workers need no shared disk."""

    @property
    def key(self) -> str: ...

    @property
    def label(self) -> str: ...

    def run(self) -> Iterator[Progress | Entry]:
        """Any number of progress reports, then the entry."""
