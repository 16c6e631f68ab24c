"""A sweep from end to end: check, run the trials, choose the best setting, and confirm it."""

import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from rich.console import Console

from vestige.runtime.pool import Pool
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.settings import merged
from vestige.runtime.tracking.mirror import Mirror
from vestige.workflows.studies import note_study, plan_study
from vestige.workflows.sweep import search, tuning
from vestige.workflows.sweep.space import REPETITION, Parameters, Space, identity
from vestige_analysis.errors import Failure, UserError
from vestige_analysis.reports import run_folder
from vestige_analysis.results import FORMAT, Fields, Results
from vestige_analysis.results.sweep import Best, SweepResult, Trials
from vestige_analysis.verdicts import sweep


def plans(space: Space) -> Iterator[tuple[str, Any, ModuleType]]:
    """Each trial that can be planned, with its name. If none can, the mistake is the sweep's."""
    mistakes, trials = [], space.trials()
    search.searcher_for(space, 1), search.scheduler_for(space)  # a mistake in these shows before any work
    for config in trials:
        try:
            yield _name(space, config), *_plan(space, config)
        except UserError as error:
            mistakes.append(error)
    if len(mistakes) == len(trials):
        raise mistakes[0]


def run_sweep(space: Space, pool: Pool, out: Path, console: Console, mirror: Mirror) -> tuple[Results, Results]:
    settings, private = space.settings, out.resolve() / run_folder.PRIVATE
    room = pool.workers.room()  # this starts Ray
    concurrent = settings.concurrent or min(32, max(2, room // 3))
    tuning.check_storage(private)
    runner = _Runner(pool, private, console, mirror, concurrent)

    trials = runner.run(space, "trials")
    if all(trial["error"] for trial in trials):
        raise Failure(f"every trial failed. The first: {next(iter(runner.errors.values()))}")
    summary = sweep.summarise(trials, settings.method)
    best, confirmations = sweep.choose(summary, settings.tolerated_loss), []
    if best and best["parameters"] is not None and settings.confirmations:
        config = next(config for config in runner.configs if space.published(config) == best["parameters"])
        console.print(f"Confirming {sweep.label(best['parameters'])} on fresh seeds")
        fresh = runner.run(space.confirming(config), "confirmations")
        confirmations = [trial | {"parameters": best["parameters"]} for trial in fresh]
        best = sweep.confirm(best, confirmations, summary)

    done = [trial for trial in trials + confirmations if not trial["error"]]
    public: SweepResult = {
        "kind": "sweep",
        "format": FORMAT,
        "config": {"sweep": settings.model_dump(exclude={"space", "concurrent"})},
        "swept": list(settings.space),
        "versions": done[0]["versions"],
        "agents": {count: sum(trial["agents"][count] for trial in done) for count in ("trained", "cached")},
        "method": summary["method"],
        "yardstick": summary["yardstick"],
        "settings": summary["settings"],
        "best": cast(Best | None, best),
        "trials": cast(Trials, trials),
        "confirmations": cast(Trials, confirmations),
    }
    config = merged(*space.base, {"sweep": space.written})
    secrets = {"private": True, "config": config, "folders": runner.folders, "errors": runner.errors}
    return public, {**public, **secrets}


class _Runner:
    def __init__(self, pool: Pool, private: Path, console: Console, mirror: Mirror, concurrent: int) -> None:
        self._pool, self._private, self._console = pool, private, console
        self._mirror, self._concurrent = mirror, concurrent
        self.configs: list[Parameters] = []
        self._alone = threading.Lock()  # loading a user's module and drawing figures change global state
        self.folders: dict[str, str] = {}
        self.errors: dict[str, str] = {}

    def run(self, space: Space, stage: str) -> list[Fields]:
        futures: dict[str, Future[Fields]] = {}
        threads, method = ThreadPoolExecutor(self._concurrent), space.settings.method

        def start(config: Parameters) -> Future[Fields]:
            if (key := identity(config)) not in futures:
                name = ("fresh: " if stage == "confirmations" else "") + _name(space, config)
                futures[key] = threads.submit(self._trial, space, config, name)
                self.configs.append(config)
            return futures[key]

        def measure(config: Parameters, count: int) -> tuning.Metrics:
            own = [futures[identity(config | {REPETITION: number})].result() for number in range(count)]
            done = [one.result() for one in list(futures.values()) if one.done() and not one.exception()]
            return (
                {"error": own[-1]["error"]}
                if own[-1]["error"]
                else sweep.for_tuning(own, done, method, space.settings.tolerated_loss)
            )

        try:
            tuning.run_trials(space, start, measure, self._private / "tune" / stage, self._concurrent)
            # Tune gives up on a trial whose own actor is killed. Its studies go on.
            listed = [] if space.searched else space.trials()
            wanted = [
                start(one)
                for one in listed
                if not space.settings.scheduler or not one[REPETITION] or identity(one) in futures
            ]
            return [one.result() for one in wanted or futures.values()]
        except BaseException:
            self._pool.stop()
            raise
        finally:
            threads.shutdown(cancel_futures=True)

    def _trial(self, space: Space, config: Parameters, name: str) -> Fields:
        head = {"parameters": space.published(config), REPETITION: config[REPETITION] + 1, "error": None}
        secret = identity(space.layers(config)._asdict())
        folder = Path("trials", hashlib.sha256(secret.encode()).hexdigest()[:12])
        try:
            with self._alone:
                plan, study = _plan(space, config)
            public, private = study.run_study(plan, Scheduler(self._pool, self._console, name, self._mirror.watch))
            with self._alone:
                run_folder.prepare(self._private / folder)
                run_folder.write_run(self._private / folder, public, private)
                note_study(plan, self._pool.store, self._private / folder)
        except Exception as error:
            if self._pool.stopped:
                raise
            self.errors[name] = str(error)
            self._console.print(f"{name}: failed: {error}")
            # A mistake's message may hold a path or name an episode, and a crash's anything at all.
            harmless = isinstance(error, UserError) and "study" not in {**space.base.preset, **space.base.user}
            return head | {"error": str(error) if harmless else f"{type(error).__name__}; see private/results.json"}
        self.folders[name] = str(folder)
        headline = sweep.headline(public, space.settings.method)
        self._console.print("{}: AUC {auc:.2f}, return {return:.4g}".format(name, **headline))
        self._mirror.publish(name, head | public, secret)
        return head | public


def _plan(space: Space, config: Parameters) -> tuple[Any, ModuleType]:
    plan, study = plan_study(space.layers(config), lambda notice: None)
    method = space.settings.method
    if method not in getattr(plan.config, "methods", [method]):
        raise UserError(
            f"sweep.method is {method}, which is not among the methods. Add it to `methods`, or name one of those"
        )
    return plan, study


def _name(space: Space, config: Parameters) -> str:
    several = len(space.seeds) > 1 or not space.settings.space
    return ", ".join(filter(None, [sweep.label(space.published(config)), f"#{config[REPETITION] + 1}" * several]))
