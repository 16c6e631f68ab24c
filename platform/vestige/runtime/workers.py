"""Long-lived Ray actors, one core each, since importing RLlib takes seconds. A thread of the driver tends each."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from vestige.runtime.cluster import worker_environment
from vestige.runtime.garbage import collect_less
from vestige.runtime.jobs import Checkpoint, Job, Progress
from vestige.runtime.settings import Study
from vestige.runtime.store import Entry
from vestige_analysis.errors import Failure, UserError

SECONDS_BETWEEN_REPORTS, SECONDS_BETWEEN_CENSUSES, SECONDS_TO_STOP = 0.5, 5, 30
USUAL_SHARE = 0.25  # of a GPU, for a worker. The episodes are played on the CPU, so one core cannot keep a GPU busy
LIVES = 3  # for a job, and for a worker that fails to start
GO_ON = "What had finished is stored: run the command again to go on"

Fail = Callable[[Job, Exception], None]
Events = Iterator[tuple[int, Progress | Checkpoint | Entry]]  # of jobs, each by its place among them
Execute = Callable[[list[Job], list[Entry | None]], Events]  # does jobs on a worker, each from its checkpoint if any
Handle = Callable[[list[Job], Execute], None]  # it takes each job out of the list as soon as that job is settled


def cuda_fault() -> str | None:
    """Why PyTorch cannot compute on CUDA in this process, if it cannot.

    Ray's `GPU` also counts Apple's and Intel's, and `torch.cuda.is_available` a card that the build cannot drive.
    """
    import torch  # the driver does not pay for it

    try:
        torch.ones(1, device="cuda").item()
    except (AssertionError, RuntimeError) as error:  # a build for the CPU raises the first
        return f"PyTorch {torch.__version__} cannot use CUDA on the worker ({str(error).strip().splitlines()[0]})"
    return None


def no_cuda(fault: str) -> UserError:
    return UserError(f"device asks for a GPU, and {fault}. Install a build for that GPU, or use the device cpu")


class Worker:
    def __init__(self) -> None:
        collect_less()

    def ready(self) -> None:
        pass

    def run(self, jobs: list[Any], checkpoints: list[Entry | None], device: str, checkpoint_seconds: float) -> Events:
        """`device` is cpu, gpu or auto. A cluster's nodes may differ, so each worker asks PyTorch for itself."""
        first, reported, saved = jobs[0], [0.0] * len(jobs), [time.monotonic()] * len(jobs)
        if device != "cpu" and first.stack:
            if (fault := cuda_fault()) and device == "gpu":
                raise no_cuda(fault)
            news = first.stack[0].fit_stack([job.stack[1] for job in jobs], checkpoints, "cpu" if fault else "cuda")
        else:
            news = ((0, event) for event in first.run(*filter(None, checkpoints)))
        for number, event in news:
            now = time.monotonic()
            if isinstance(event, Entry):
                yield number, event
                continue
            if event.snapshot and now - saved[number] >= checkpoint_seconds:
                yield number, Checkpoint(event.snapshot())
                saved[number] = time.monotonic()
            if now - reported[number] > SECONDS_BETWEEN_REPORTS * len(jobs):
                reported[number] = now
                yield number, Progress(event.share, event.note, metrics=event.measure and event.measure())


class Workers:
    """Calls `handle` for each submitted job once a worker is free, and again if that worker dies; or else `fail`.

    A worker with a GPU takes a stack of jobs at once. With `gpu_if_any`, workers take a GPU if PyTorch can use it.
    """

    def __init__(self, resources: Study, handle: Handle, fail: Fail, gpu_if_any: bool = False) -> None:
        self._limit = resources.workers
        self._checkpoint_seconds = resources.checkpoint_seconds
        self._handle, self._fail = handle, fail
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._deaths: Counter[str] = Counter()
        self._actors: dict[threading.Thread, Any] = {}
        self._lock, self._unfinished, self._closed = threading.Lock(), 0, False
        self._room, self._counted = 0, -float("inf")
        self._device, self._gpus = ("auto", USUAL_SHARE) if gpu_if_any else ("gpu", resources.gpus)
        fault = self._ask_torch() if self._gpus and self.room() else None
        if not self._gpus or (gpu_if_any and (fault or not self.room())):
            self._device, self._gpus, self._counted = "cpu", 0, -float("inf")
        elif fault:
            raise no_cuda(fault)
        if not self.room():
            raise UserError(self._lack())
        self._actor_class = ray.remote(num_cpus=1, num_gpus=self._gpus, runtime_env=worker_environment())(Worker)

    def room(self) -> int:
        """How many workers the live nodes could hold. Each must fit on one node."""
        if time.monotonic() - self._counted > SECONDS_BETWEEN_CENSUSES:
            offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            needs = {"CPU": 1, "GPU": self._gpus}
            self._room = sum(
                min(int(offer.get(name, 0) / need + 1e-6) for name, need in needs.items() if need) for offer in offers
            )
            self._counted = time.monotonic()
        return self._room

    def submit(self, job: Job) -> None:
        self._queue.put(job)
        self._count(+1)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for actor in list(self._actors.values()):
            self._queue.put(None)
            if actor:
                ray.kill(actor)
        deadline = time.monotonic() + SECONDS_TO_STOP  # a finished agent may be on its way into the store
        for thread in list(self._actors):
            thread.join(max(0, deadline - time.monotonic()))

    def _ask_torch(self) -> str | None:
        """Before any worker starts: those that each held a share of a useless GPU would leave cores idle."""
        try:
            return self._await(ray.remote(num_cpus=1, num_gpus=self._gpus)(cuda_fault).remote())
        except RayError as error:
            raise Failure(f"a worker with a GPU cannot start. Ray says: {error}") from None

    def _count(self, change: int) -> None:
        # Asking for more than fits is what makes an autoscaler add nodes.
        size = min(self._limit, 2 * self.room()) if self._limit else self.room()
        with self._lock:
            self._unfinished += change
            while not self._closed and len(self._actors) < min(max(size, 1), self._unfinished):
                self._actors[thread := threading.Thread(target=self._tend, daemon=True)] = None
                thread.start()

    def _tend(self) -> None:
        false_starts = 0
        while actor := self._replace_actor():
            try:
                # Only an actor that is up takes a job: on a busy cluster, it may wait for long.
                self._await(actor.ready.remote())
                false_starts = 0
                while (job := self._queue.get()) and not self._closed:
                    self._attend(self._with_stack(job), actor)
            except RayError as error:
                if (false_starts := false_starts + 1) > LIVES:
                    self._give_up(Failure(f"a worker cannot start. {GO_ON}. Ray says: {error}"))
            except Failure as error:
                self._give_up(error)

    def _replace_actor(self) -> Any:
        thread = threading.current_thread()
        with self._lock:
            if self._closed:
                return None
            if self._actors[thread]:
                ray.kill(self._actors[thread])
            self._actors[thread] = self._actor_class.remote()
            return self._actors[thread]

    def _await(self, answer: Any) -> Any:
        while not ray.wait([answer], timeout=SECONDS_BETWEEN_CENSUSES)[0] and not self._closed:
            if not self.room():
                raise Failure(f"{self._lack()} any more. {GO_ON}")
        return None if self._closed else ray.get(answer)

    def _with_stack(self, first: Job) -> list[Job]:
        """With this worker's share of the waiting jobs that have the same trainer."""
        if not (self._gpus and first.stack):
            return [first]
        jobs, trainer = [first], first.stack[0]
        with suppress(Empty):
            while len(jobs) < min(trainer.stack_size, self._unfinished / len(self._actors)):
                if not ((job := self._queue.get_nowait()) and job.stack and job.stack[0] is trainer):
                    self._queue.put(job)
                    break
                jobs.append(job)
        return jobs

    def _attend(self, jobs: list[Job], actor: Any) -> None:
        begun, ending = False, len(jobs)
        try:
            ray.get(actor.ready.remote())  # one that died while idle must not cost the job a life
            begun = True
            self._handle(jobs, partial(self._run, actor))
        except RayTaskError as error:
            for job in jobs:
                self._fail(job, error.cause if isinstance(error.cause, UserError) else error)
        except RayError as error:
            for job in jobs:
                self._deaths[job.key] += begun
                if self._deaths[job.key] < LIVES:
                    self._queue.put(job)
                    ending -= 1
                else:
                    self._fail(job, Failure(f"{LIVES} workers died on {job.label}. {GO_ON}. Ray says: {error}"))
            raise
        except Exception as error:
            for job in jobs:
                self._fail(job, error)
        finally:
            self._count(-ending)

    def _run(self, actor: Any, jobs: list[Job], checkpoints: list[Entry | None]) -> Events:
        return map(ray.get, actor.run.remote(jobs, checkpoints, self._device, self._checkpoint_seconds))

    def _give_up(self, error: Failure) -> None:
        if (job := self._queue.get()) and not self._closed:
            self._fail(job, error)
            self._count(-1)

    def _lack(self) -> str:
        if not self._gpus:
            return "no node of the Ray cluster offers a whole CPU"
        if ray.cluster_resources().get("GPU"):
            return "no node of the Ray cluster offers a whole CPU beside a GPU"
        return "device asks for a GPU, and Ray sees none"
