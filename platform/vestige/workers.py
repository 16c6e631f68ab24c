"""A pool of long-lived Ray actors, one core each. Importing RLlib takes seconds, so they are reused."""

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError

from vestige.jobs import Job, Progress
from vestige.store import Entry
from vestige_analysis.errors import UserError

SECONDS_BETWEEN_REPORTS = 0.5
# One thread, whatever the user's shell says: with more, sums would round differently from run to run.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Worker:
    def ready(self) -> None:
        pass

    def run(self, job: Job) -> Iterator[Progress | Entry]:
        reported = 0.0
        for event in job.run():
            if isinstance(event, Entry) or time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                yield event


class Workers:
    def __init__(self, limit: int | None, gpus: float) -> None:
        resources = ray.cluster_resources()
        if gpus and not resources.get("GPU"):
            raise UserError("device asks for a GPU, and Ray sees none")
        if resources.get("CPU", 0) < 1:
            raise UserError("the Ray cluster offers no CPU to train on")
        room = min(resources["CPU"], resources["GPU"] / gpus if gpus else resources["CPU"])
        self._size = min(int(room), limit or int(room))
        self._actor_class = ray.remote(num_cpus=1, num_gpus=gpus, runtime_env={"env_vars": ONE_THREAD})(Worker)
        self._actors: list[Any] = []
        self._starting: dict[Any, Any] = {}
        self._idle: list[Any] = []

    def run(self, queue: deque[Job]) -> Iterator[tuple[Job, Progress | Entry]]:
        """Empty the queue, which may grow meanwhile, and pass on what the jobs report."""
        running: dict[Any, tuple[Any, Job]] = {}
        while queue or running:
            while len(self._actors) < min(self._size, len(queue) + len(running)):
                self._actors.append(self._actor_class.remote())
                self._starting[self._actors[-1].ready.remote()] = self._actors[-1]
            # Only an actor that is up gets a job: on a busy cluster, the others may wait for long.
            while queue and self._idle:
                actor, job = self._idle.pop(), queue.popleft()
                running[actor.run.remote(job)] = actor, job
            (arrived,), _ = ray.wait([*self._starting, *running])
            if arrived in self._starting:
                _fetch(arrived)
                self._idle.append(self._starting.pop(arrived))
                continue
            actor, job = running[arrived]
            event = _fetch(next(arrived))
            if isinstance(event, Entry):
                del running[arrived]
                self._idle.append(actor)
            yield job, event

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


def _fetch(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except RayTaskError as error:
        if isinstance(error.cause, UserError):
            raise error.cause from None
        raise
    except RayActorError as error:
        raise RuntimeError("a worker died. What had finished is stored: run the command again to go on") from error
