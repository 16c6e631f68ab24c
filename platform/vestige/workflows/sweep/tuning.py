"""Run a sweep's settings under Ray Tune, whose searcher proposes them and whose scheduler may stop them.

One of Tune's trials is a setting, and each of its iterations is one more repetition. A trial that held a CPU while it
waited for agents would deadlock a small cluster. So the trials reserve only memory, and each study runs in a thread of
the driver, on the one pool. The store, not Tune's state, is the record.
"""

import asyncio
import logging
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError

from vestige.runtime.patches import environment
from vestige.workflows.sweep.search import scheduler_for, searcher_for
from vestige.workflows.sweep.space import REPETITION, Parameters, Space, identity
from vestige_analysis.errors import UserError

Metrics = dict[str, Any]  # with "error" if the study failed
Start = Callable[[Parameters], Future[Any]]
Measure = Callable[[Parameters, int], Metrics]  # of a setting, over its first so many repetitions
SECONDS_TO_CHECK = 120
QUIET = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_CHDIR_TO_TRIAL_DIR": "0"}
QUIET["RAY_AIR_NEW_OUTPUT"] = "0"  # the new output prints a box even at verbose=0


class Desk:
    """Where a trial asks for a repetition, and collects what the driver found."""

    def __init__(self) -> None:
        self._answers: defaultdict[str, asyncio.Future[Metrics]] = defaultdict(asyncio.Future)
        self._asked: asyncio.Queue[Parameters] = asyncio.Queue()

    async def ask(self, config: Parameters) -> Metrics:
        if identity(config) not in self._answers:  # a searcher may propose a setting twice
            self._asked.put_nowait(config)
        return await self._answers[identity(config)]

    async def next_request(self) -> Parameters:
        return await self._asked.get()

    async def answer(self, config: Parameters, metrics: Metrics) -> None:
        self._answers[identity(config)].set_result(metrics)


class Setting(tune.Trainable):
    def setup(self, config: Parameters, desk: Any = None, space: Any = None) -> None:
        self._desk, self._space = desk, space

    def reset_config(self, new_config: Parameters) -> bool:
        return True

    def step(self) -> Metrics:
        metrics = ray.get(self._desk.ask.remote(self._space.proposed(self.config) | {REPETITION: self.iteration}))
        if "error" in metrics:
            raise RuntimeError(metrics["error"])
        return metrics | {"done": self.iteration + 1 == len(self._space.seeds)}


def check_storage(folder: Path) -> None:
    """Tune's trials must see its folder. They stay on the driver's node, so that no shared disk is needed."""
    with tempfile.NamedTemporaryFile(dir=folder) as marker:
        if _here().keys() <= ray.cluster_resources().keys():
            seen = ray.remote(num_cpus=0, resources=_here())(lambda path: Path(path).exists()).remote(marker.name)
            if ray.wait([seen], timeout=SECONDS_TO_CHECK)[0] and ray.get(seen):
                return
    raise UserError(f"Tune's trials cannot see {folder}: run the sweep on a node of the cluster, as Ray Jobs does")


def run_trials(space: Space, start: Start, measure: Measure, folder: Path, concurrent: int) -> None:
    desk = ray.remote(num_cpus=0, resources=_here())(Desk).remote()
    shutil.rmtree(folder, ignore_errors=True)  # only ever an earlier invocation's
    with ExitStack() as stack:
        serving = threading.Thread(target=_serve, args=(desk, space, start, measure), daemon=True)
        serving.start()
        stack.callback(serving.join)
        stack.callback(ray.kill, desk)
        stack.enter_context(environment(**QUIET))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)  # Tune would print a traceback for each failed trial, which we report ourselves
        resources = tune.PlacementGroupFactory([{"memory": 1 << 20, **_here()}])
        trainable = tune.with_resources(tune.with_parameters(Setting, desk=desk, space=space), resources)
        how = tune.TuneConfig(
            search_alg=searcher_for(space, concurrent), scheduler=scheduler_for(space), reuse_actors=True
        )
        how.num_samples, how.trial_dirname_creator = (
            space.settings.samples if space.searched else 1,
            lambda one: one.trial_id,
        )
        where = tune.RunConfig(folder.name, str(folder.parent), verbose=0)
        where.checkpoint_config = tune.CheckpointConfig(checkpoint_at_end=False)
        tune.Tuner(trainable, param_space=space.for_tune(), tune_config=how, run_config=where).fit()


def _serve(desk: Any, space: Space, start: Start, measure: Measure) -> None:
    """Start each study that a trial asks for, until the desk is gone."""

    def answer(config: Parameters, done: Future[Any]) -> None:
        if not done.cancelled():
            try:
                done.result()
                metrics = measure(config, config[REPETITION] + 1)
            except BaseException as error:  # or the trial would wait for ever
                metrics = {"error": repr(error)}
            desk.answer.remote(config, metrics)

    with suppress(RayError, RuntimeError):
        while config := ray.get(desk.next_request.remote()):
            start(config).add_done_callback(partial(answer, config))
            # Without a scheduler every repetition will be wanted, so none need wait for the one before.
            for later in () if space.settings.scheduler else range(config[REPETITION] + 1, len(space.seeds)):
                start(config | {REPETITION: later})


def _here() -> dict[str, float]:
    return {f"node:{ray.util.get_node_ip_address()}": 0.0001}
