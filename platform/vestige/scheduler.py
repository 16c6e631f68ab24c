"""Get each job's entry: from the store if it is there, else from a worker. Ray starts only if it is needed."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, cast

from rich.console import Console

from vestige.bars import Bars
from vestige.jobs import Job
from vestige.store import Entry, Store

if TYPE_CHECKING:
    from vestige.workers import Workers

J = TypeVar("J", bound=Job)


class Scheduler(ExitStack):
    def __init__(self, store: Store, address: str | None, workers: int | None, gpus: float, console: Console) -> None:
        super().__init__()
        self._store, self._address, self._limit, self._gpus = store, address, workers, gpus
        self._console = console
        self.computed: Counter[type] = Counter()
        self.cached: Counter[type] = Counter()
        self._counted: set[str] = set()  # a twin may ask for what this run has just computed

    def complete(
        self, title: str, jobs: Iterable[J], retry: Callable[[J, Entry], J | None] = lambda job, entry: None
    ) -> dict[str, Entry]:
        """The entries by key. `retry` sees each finished job, and may name another to follow it."""
        entries: dict[str, Entry] = {}
        queue: deque[Job] = deque()

        def want(job: J | None) -> None:
            while job and (entry := self._store.get(job.key)):
                self.cached[type(job)] += job.key not in self._counted
                self._counted.add(job.key)
                entries[job.key] = entry
                job = retry(job, entry)
            if job:
                queue.append(job)
                bars.expect()

        bars = Bars(self._console, title)
        for job in jobs:
            want(job)
        if not queue:
            return entries
        with bars:
            for running, event in self._workers.run(queue):
                if not isinstance(event, Entry):
                    bars.advance(running.label, event)
                    continue
                self._store.put(running.key, event)
                self.computed[type(running)] += 1
                self._counted.add(running.key)
                entries[running.key] = event
                want(retry(cast(J, running), event))
                bars.finish(running.label, event.facts.get("outcome"))
        return entries

    def counts(self, *kinds: type) -> dict[str, int]:
        return {"trained": sum(self.computed[k] for k in kinds), "cached": sum(self.cached[k] for k in kinds)}

    @cached_property
    def _workers(self) -> "Workers":
        from vestige.cluster import connect
        from vestige.workers import Workers

        self.enter_context(connect(self._address, self._limit))
        return self.enter_context(closing(Workers(self._limit, self._gpus)))
