"""Get each of a study's entries: from the store if it is there, else from the pool."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from queue import SimpleQueue
from typing import TypeVar

from rich.console import Console

from vestige.runtime.bars import Bars
from vestige.runtime.jobs import Job, Progress
from vestige.runtime.pool import Inbox, Pool
from vestige.runtime.store import Entry
from vestige_analysis.errors import Failure

J = TypeVar("J", bound=Job)
K = TypeVar("K")
Watch = Callable[[str, dict[str, float]], None]  # is told an agent's name and its metrics while it trains


class Scheduler:
    def __init__(self, pool: Pool, console: Console, trial: str | None = None, watch: Watch | None = None) -> None:
        self._watch = watch
        self.store, self._pool, self._console, self._trial = pool.store, pool, console, trial
        self._agents: dict[str, Entry] = {}  # without their weights, so that asking again costs nothing
        self._counted: dict[str, tuple[type, bool]] = {}  # its kind, and whether it was computed when first asked for

    def complete(
        self, title: str, jobs: Iterable[J], retry: Callable[[J, Entry], J | None] = lambda job, entry: None
    ) -> dict[str, Entry]:
        """The entries by key. `retry` sees each finished job, and may name another to follow it."""
        store, bars = self.store, Bars(self._console, title, self._trial)
        entries: dict[str, Entry] = {}
        awaited: dict[str, J] = {}
        inbox: Inbox = SimpleQueue()

        def receive(job: J, entry: Entry, computed: bool) -> None:
            self._counted.setdefault(job.key, (type(job), computed))
            entries[job.key] = light = store.light(job.key, entry)
            if light is not entry:
                self._agents[job.key] = light
            want(retry(job, entry))

        def want(job: J | None) -> None:
            if job is None or job.key in awaited:
                return
            if entry := self._agents.get(job.key) or store.get(job.key):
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
                    if self._watch and news.metrics:
                        self._watch(": ".join(filter(None, [self._trial, awaited[key].label])), news.metrics)
                else:
                    receive(job := awaited.pop(key), *news)
                    bars.finish(job.label, news.entry.facts.get("outcome") if news.computed else None)
        return entries

    def complete_each(self, title: str, jobs: Mapping[K, Job]) -> dict[K, Entry]:
        entries = self.complete(title, jobs.values())
        return {name: entries[job.key] for name, job in jobs.items()}

    def stored(self, key: str, kind: type[Job]) -> Entry:
        """An entry that an earlier run made, and that serves in place of a job of this kind."""
        if not (entry := self.store.get(key)):
            raise Failure(f"{key} left the store during the run: run the command again")
        self._counted.setdefault(key, (kind, False))
        return self.store.light(key, entry)

    def counts(self, kind: type[Job], without: Collection[str] = ()) -> dict[str, int]:
        computed = [was for key, (own, was) in self._counted.items() if own is kind and key not in without]
        return {"trained": computed.count(True), "cached": computed.count(False)}
