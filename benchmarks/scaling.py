"""What a second worker gains, what scheduling and storage cost, and whether the driver keeps up. Linux only.

The agents are the demo's, except in the last part, where they are as small as an agent can be.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import tempfile
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from unittest import mock

import numpy as np
import psutil
import ray
from rich.console import Console

from vestige.runtime.cluster import ONE_THREAD, QUIET, connect
from vestige.runtime.pool import Pool
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.settings import Study
from vestige.runtime.store import Entry, Store
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec
from vestige.workflows.studies import Layers, plan_study

FIXED = {"recipe.min_frames": 409_600, "recipe.max_frames": 409_600, "recipe.attempts": 1}
TINY = {"recipe": {"envs": 8, "frames_per_round": 64, "minibatch": 64, "max_frames": 64, "epochs": 1}}


@dataclass(frozen=True)
class Timed:
    """A job that says how long its own work took."""

    job: object
    stack = None

    @property
    def key(self):
        return self.job.key

    @property
    def label(self):
        return self.job.label

    @property
    def facts(self):
        return self.job.facts

    def run(self):
        events, spent = self.job.run(), 0.0
        while True:
            start = time.perf_counter()
            event = next(events)
            spent += time.perf_counter() - start
            if isinstance(event, Entry):
                yield Entry(event.arrays, event.facts | {"spent": spent})
                return
            yield event


@contextmanager
def scheduler(workers):
    with tempfile.TemporaryDirectory() as folder, Pool(Store(folder), None, Study(workers=workers)) as pool:
        yield Scheduler(pool, Console(quiet=True))


def trainings(count, overrides, first=0):
    plan = plan_study(Layers.read("demo", overrides), print)[0]
    specs = {seed: Spec(f"agent {seed}", plan.specs[0].records, seed) for seed in range(first, first + count)}
    return list(PPOTrainer(plan.config.recipe).jobs(specs).values())


def run_bare(job):
    deque(job.run(), maxlen=0)


def join(address):
    """RLlib would start a Ray of its own if it had none. The jobs do not use it."""
    ray.init(address, **QUIET)


def throughput(agents, turns):
    """Agents a minute, once the processes have imported everything. All four set-ups take turns."""
    rates, address = defaultdict(list), ray.get_runtime_context().gcs_address
    for turn, workers in itertools.product(range(turns), (1, 2)):
        warm_up, jobs = trainings(16, TINY, first=1000), trainings(agents * workers, FIXED, first=100 * turn)
        with scheduler(workers) as ours, multiprocessing.get_context("spawn").Pool(workers, join, [address]) as bare:
            ours.complete("", warm_up)
            bare.map(run_bare, warm_up, 1)
            for name, train in (
                ("vestige", partial(ours.complete, "")),
                ("bare", partial(bare.map, run_bare, chunksize=1)),
            ):
                start = time.perf_counter()
                train(jobs)
                rates[f"{name}_{workers}"].append(len(jobs) * 60 / (time.perf_counter() - start))
            bare.close()
            bare.join()
    found = {name: np.mean(own) for name, own in rates.items()}
    found |= {"gain": found["vestige_2"] / found["vestige_1"], "share_of_bare": found["vestige_2"] / found["bare_2"]}
    return {name: round(value, 2) for name, value in found.items()}


def overhead():
    """The demo on one worker, so that nobody idles: the share of the time in its stages that no job accounts for."""
    plan, study = plan_study(Layers.read("demo", {}), print)
    native, totals, spent = Scheduler.complete, {"stages": 0.0}, {}

    def complete(self, title, jobs, retry=lambda job, entry: None):
        start = time.perf_counter()
        entries = native(
            self, title, map(Timed, jobs), lambda one, entry: (job := retry(one.job, entry)) and Timed(job)
        )
        totals["stages"] += time.perf_counter() - start
        spent.update({key: entry.facts["spent"] for key, entry in entries.items()})  # a job may be asked for twice
        return entries

    with scheduler(1) as ours:
        ours.complete("", trainings(1, TINY))  # the worker's start is no scheduling
        with mock.patch.object(Scheduler, "complete", complete):
            study.run_study(plan, ours)
    totals["jobs"] = sum(spent.values())
    return {name: round(value, 2) for name, value in totals.items()} | {
        "share": round(1 - totals["jobs"] / totals["stages"], 4)
    }


def crowd(agents):
    """By quarters of one long queue: the driver's memory, and its processor time for each agent."""
    driver, marks = psutil.Process(), []

    def mark(job, entry):
        marks.append((time.perf_counter(), time.process_time(), driver.memory_info().rss / 1e6))

    with scheduler(2) as ours:
        ours.complete("", trainings(8, TINY, first=10**6))
        ours.complete("", trainings(agents, TINY), mark)
    quarters = [np.array(part) for part in np.array_split(marks, 4)]
    return {
        "agents": agents,
        "wall_ms": [round(1000 * np.diff(part[:, 0]).mean(), 1) for part in quarters],
        "driver_ms": [round(1000 * np.diff(part[:, 1]).mean(), 1) for part in quarters],
        "driver_megabytes": [round(part[-1, 2]) for part in quarters],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=4, help="for each worker in a turn")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--crowd", type=int, default=1000, help="tiny agents")
    options = parser.parse_args()
    os.environ.update(ONE_THREAD)
    with connect(cpus=2):
        print(
            json.dumps(
                {
                    "throughput": throughput(options.agents, options.turns),
                    "overhead": overhead(),
                    "crowd": crowd(options.crowd),
                }
            )
        )


if __name__ == "__main__":
    main()
