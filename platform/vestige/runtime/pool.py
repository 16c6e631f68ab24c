"""The driver's one pool: it does each job once, however many studies ask for it, and stores the entry."""

import threading
from contextlib import ExitStack, closing
from functools import cached_property
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from vestige.runtime.checkpoints import Checkpoints
from vestige.runtime.jobs import Checkpoint, Job, Progress
from vestige.runtime.settings import Study
from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import Failure

if TYPE_CHECKING:
    from vestige.runtime.workers import Execute, Workers

STOPPED = "the run was stopped"


class Done(NamedTuple):
    entry: Entry
    computed: bool  # false for all who ask but the first, and if another run has stored it meanwhile


Inbox = SimpleQueue[tuple[str, Progress | Done | Exception]]  # news of jobs, by their keys


class Pool(ExitStack):
    """Ray starts when `workers` is first used. Its processes end with the thread that did so."""

    def __init__(self, store: Store, address: str | None, resources: Study, gpu_if_any: bool = False) -> None:
        """With `gpu_if_any`, the workers take a GPU if PyTorch and the first job can use it."""
        super().__init__()
        self._gpu_if_any = gpu_if_any
        self.store, self._address, self._resources = store, address, resources
        self._askers: dict[str, list[Inbox]] = {}
        self._lock, self.stopped = threading.Lock(), False

    @cached_property
    def workers(self) -> "Workers":
        from vestige.runtime.cluster import connect
        from vestige.runtime.workers import Workers

        self.enter_context(connect(self._address, self._resources.workers))
        return self.enter_context(closing(Workers(self._resources, self._handle, self._settle, self._gpu_if_any)))

    def request(self, job: Job, inbox: Inbox) -> None:
        with self._lock:
            if self.stopped:
                raise Failure(STOPPED)
            new = job.key not in self._askers
            self._askers.setdefault(job.key, []).append(inbox)
        if new:
            self._gpu_if_any &= bool(job.stack)
            self.workers.submit(job)

    def withdraw(self, inbox: Inbox) -> None:
        """Jobs that have begun go on. The others are dropped, unless someone else wants them."""
        with self._lock:
            for askers in self._askers.values():
                askers[:] = [asker for asker in askers if asker is not inbox]

    def stop(self) -> None:
        """Turn away everyone who waits, or asks from now on."""
        with self._lock:
            self.stopped = True
            for key, askers in self._askers.items():
                for inbox in askers:
                    inbox.put((key, Failure(STOPPED)))

    def _handle(self, unsettled: list[Job], run: "Execute") -> None:
        for job in list(unsettled):
            with self._lock:
                if not self._askers[job.key]:
                    del self._askers[job.key]
                    unsettled.remove(job)
                    continue
            if entry := self.store.get(job.key):
                self._settle(job, Done(entry, computed=False))
                unsettled.remove(job)
        jobs = list(unsettled)
        checkpoints = [Checkpoints(self.store, job.key) for job in jobs]
        for number, event in run(jobs, [saved.latest for saved in checkpoints]) if jobs else ():
            job = jobs[number]
            if isinstance(event, Checkpoint):
                checkpoints[number].save(Entry(event.entry.arrays, job.facts | event.entry.facts))
            elif isinstance(event, Progress):
                for inbox in list(self._askers[job.key]):
                    inbox.put((job.key, event))
            else:
                # The first to finish wins: writing over another run's entry would break it for a moment.
                if not (entry := self.store.get(job.key)):
                    self.store.put(job.key, entry := Entry(event.arrays, job.facts | event.facts))
                checkpoints[number].discard()
                self._settle(job, Done(entry, computed=True))
                unsettled.remove(job)
                if not unsettled:
                    return

    def _settle(self, job: Job, outcome: Done | Exception) -> None:
        with self._lock:
            askers = self._askers.pop(job.key)
        for inbox in askers:
            inbox.put((job.key, outcome))
            if isinstance(outcome, Done):
                outcome = outcome._replace(computed=False)
