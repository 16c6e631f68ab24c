"""Run trials under Ray Tune.

A trial that held a CPU while it waited for agents would deadlock a small cluster. So Tune's trials reserve only memory,
and each one's study runs in a thread of the driver, on the one pool. The store, not Tune's state, is the record.
"""

import asyncio
import logging
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.search.basic_variant import BasicVariantGenerator

from vestige.runtime.patches import environment
from vestige.workflows.sweep.space import Parameters, Space, identity
from vestige_analysis.errors import UserError

Metrics = dict[str, Any]  # with "error" if the trial failed
SECONDS_TO_CHECK = 120
QUIET = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_CHDIR_TO_TRIAL_DIR": "0"}
QUIET["RAY_AIR_NEW_OUTPUT"] = "0"  # the new output prints a box even at verbose=0


class Desk:
    """Where a trial collects what the driver found."""

    def __init__(self) -> None:
        self._answers: defaultdict[str, asyncio.Future[Metrics]] = defaultdict(asyncio.Future)

    async def ask(self, trial: str) -> Metrics:
        return await self._answers[trial]

    async def answer(self, trial: str, metrics: Metrics) -> None:
        self._answers[trial].set_result(metrics)


class Starter(tune.Callback):
    def __init__(self, start: Callable[[Parameters], Future[Metrics]], desk: Any) -> None:
        self._start, self._desk, self._started = start, desk, set[str]()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which we never ask for

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if (name := identity(trial.config)) not in self._started:  # `choice` may draw a setting twice
            self._started.add(name)
            self._start(trial.config).add_done_callback(lambda done: self._answer(name, done))

    def _answer(self, name: str, done: Future[Metrics]) -> None:
        if not done.cancelled():
            self._desk.answer.remote(name, {"error": repr(done.exception())} if done.exception() else done.result())


def check_storage(folder: Path) -> None:
    """Tune's trials must see its folder. They stay on the driver's node, so that no shared disk is needed."""
    with tempfile.NamedTemporaryFile(dir=folder) as marker:
        if _here().keys() <= ray.cluster_resources().keys():
            seen = ray.remote(num_cpus=0, resources=_here())(lambda path: Path(path).exists()).remote(marker.name)
            if ray.wait([seen], timeout=SECONDS_TO_CHECK)[0] and ray.get(seen):
                return
    raise UserError(f"Tune's trials cannot see {folder}: run the sweep on a node of the cluster, as Ray Jobs does")


def run_trials(space: Space, start: Callable[[Parameters], Future[Metrics]], folder: Path, concurrent: int) -> None:
    desk = ray.remote(num_cpus=0, resources=_here())(Desk).remote()

    def trial(config: Parameters) -> None:
        metrics = ray.get(desk.ask.remote(identity(config)))
        if "error" in metrics:
            raise RuntimeError(metrics["error"])
        tune.report(metrics)

    shutil.rmtree(folder, ignore_errors=True)  # only ever an earlier invocation's
    search = BasicVariantGenerator(max_concurrent=concurrent, constant_grid_search=True, random_state=space.rng())
    with ExitStack() as stack:
        stack.callback(ray.kill, desk)
        stack.enter_context(environment(**QUIET))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)  # Tune would print a traceback for each failed trial, which we report ourselves
        trainable = tune.with_resources(trial, tune.PlacementGroupFactory([{"memory": 1 << 20, **_here()}]))
        how = tune.TuneConfig(search_alg=search, num_samples=space.settings.samples, reuse_actors=True)
        how.trial_dirname_creator = lambda one: one.trial_id
        where = tune.RunConfig(folder.name, str(folder.parent), verbose=0, callbacks=[Starter(start, desk)])
        tune.Tuner(trainable, param_space=space.for_tune(), tune_config=how, run_config=where).fit()


def _here() -> dict[str, float]:
    return {f"node:{ray.util.get_node_ip_address()}": 0.0001}
