"""Get each of a study's entries: from the store if it is there, else from the pool."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from queue import SimpleQueue
from typing import TypeVar

from rich.console import Console

from vestige.bars import Bars
from vestige.jobs import Job, Progress
from vestige.pool import Inbox, Pool
from vestige.store import Entry

J = TypeVar("J", bound=Job)
K = TypeVar("K")


class Scheduler:
    def __init__(self, pool: Pool, console: Console, trial: str | None = None) -> None:
        self._pool, self._console, self._trial = pool, console, trial
        self._computed: Counter[type] = Counter()
        self._cached: Counter[type] = Counter()
        self._counted: set[str] = set()  # a twin may ask for what this run has just computed

    def complete(
        self, title: str, jobs: Iterable[J], retry: Callable[[J, Entry], J | None] = lambda job, entry: None
    ) -> dict[str, Entry]:
        """The entries by key. `retry` sees each finished job, and may name another to follow it."""
        store, bars = self._pool.store, Bars(self._console, title, self._trial)
        entries: dict[str, Entry] = {}
        awaited: dict[str, J] = {}
        inbox: Inbox = SimpleQueue()

        def receive(job: J, entry: Entry, computed: bool) -> None:
            (self._computed if computed else self._cached)[type(job)] += job.key not in self._counted
            self._counted.add(job.key)
            entries[job.key] = store.light(job.key, entry)
            want(retry(job, entry))

        def want(job: J | None) -> None:
            if job is None or job.key in awaited:
                return
            if entry := store.get(job.key):
                receive(job, entry, computed=False)
            else:
                awaited[job.key] = job
                bars.expect()
                self._pool.request(job, inbox)

        with ExitStack() as stack:
            stack.callback(self._pool.withdraw, inbox)
            stack.enter_context(bars)
            for job in jobs:
                want(job)
            while awaited:
                key, news = inbox.get()
                if isinstance(news, Exception):
                    raise news
                if isinstance(news, Progress):
                    bars.advance(awaited[key].label, news)
                else:
                    receive(job := awaited.pop(key), *news)
                    bars.finish(job.label, news.entry.facts.get("outcome") if news.computed else None)
        return entries

    def complete_each(self, title: str, jobs: Mapping[K, Job]) -> dict[K, Entry]:
        entries = self.complete(title, jobs.values())
        return {place: entries[job.key] for place, job in jobs.items()}

    def counts(self, *kinds: type) -> dict[str, int]:
        return {"trained": sum(self._computed[k] for k in kinds), "cached": sum(self._cached[k] for k in kinds)}
