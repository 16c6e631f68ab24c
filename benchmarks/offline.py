"""Updates a second beside d3rlpy's own `fit`, on one core; the return under both; and the loading of datasets.

Both train the same agent from the same blueprint, in turns, so that a change in the machine's load meets both alike.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
from collections import deque
from itertools import islice
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import structlog
import torch
from d3rlpy.dataset import Episode, create_infinite_replay_buffer, dump
from d3rlpy.logging import NoopAdapterFactory
from threadpoolctl import threadpool_limits

from study import processor
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.settings import ALGORITHMS, AgentSettings
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.records.logs import minari_format
from vestige.records.tasks import offline_task
from vestige.training.d3rlpy.updates import updates
from vestige.workflows.collection import collect
from vestige.workflows.returns import returns_job

sys.path.append(str(Path(__file__).parents[1]))
from replication.private_rl.simulators import simulator

NAMES = "discrete-bc", "discrete-cql", "dqn", "bc", "td3+bc", "iql", "discrete-bcq", "plas-p", "bear", "bcq", "cql"
WITH_RETURNS = NAMES[:6]
LOAD = """
import json, sys, time
start = time.perf_counter()
import vestige
steps = vestige.dataset_info(sys.argv[1])["steps"]
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps({"steps": steps, "seconds": round(time.perf_counter() - start, 1), "gigabytes": round(peak / 1e6, 2)}))
"""


def blueprint_of(name, task, **settings):
    """DQN has DiscreteCQL's settings."""
    chosen = AgentSettings(algorithm="discrete-cql" if name == "dqn" else name, **settings)
    blueprint = chosen.blueprint(task.observation_space.shape[0], task.action_space)
    if name == "dqn":
        blueprint["config"]["type"] = name
    return blueprint


def trainers(blueprint, data, seed):
    """For `fit` and for us: an agent, and a function that trains it for some further steps."""
    theirs, ours = algos.create(blueprint, seed), algos.create(blueprint, seed)
    for agent in theirs, ours:
        algos.fit_scalers(agent, data)
    buffer = create_infinite_replay_buffer([Episode(*one.for_d3rlpy(ours.observation_shape)) for one in data])
    steps_ahead = updates(ours, Transitions(ours, data), 10**9, np.random.default_rng(seed))
    np.random.seed(seed)  # noqa: NPY002 (d3rlpy samples with the global generator)

    def fit(steps):
        theirs.fit(buffer, steps, steps, logger_adapter=NoopAdapterFactory(), show_progress=False)

    return {"fit": (theirs, fit), "vestige": (ours, lambda steps: deque(islice(steps_ahead, steps), 0))}


def timed(train, steps):
    start = time.perf_counter()
    train(steps)
    return steps / (time.perf_counter() - start)


def speed(blueprint, data, turns, seconds):
    pair = trainers(blueprint, data, seed=0)
    _, start_up = (4 / timed(train, 4) for _, train in pair.values())  # past the warm-ups, and the tracing
    steps = max(4, round(seconds * timed(pair["fit"][1], 8)))
    rates = np.median([[timed(train, steps) for _, train in pair.values()] for _ in range(turns)], 0)
    return {**dict(zip(pair, rates.round(1).tolist(), strict=True)), "tracing_seconds": round(start_up, 2)}


def returns(blueprint, data, value, seeds, steps):
    found = {"fit": [], "vestige": []}
    for seed in range(seeds):
        for name, (agent, train) in trainers(blueprint, data, seed).items():
            train(steps)
            found[name].append(round(value(agent), 1))
    return found


def loading(task, data, steps):
    """The same episodes over and over: a reader does the same work for a repeated one."""
    episodes = data * -(-steps // sum(map(len, data)))
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: Path(scratch, name) for name in ("d4rl", "minari", "d3rlpy")}
        last = np.concatenate([np.arange(len(one)) == len(one) - 1 for one in episodes])
        with h5py.File(paths["d4rl"], "w") as file:
            for name in "observations", "actions", "rewards":
                file[name] = np.concatenate([getattr(one, name)[: len(one)] for one in episodes])
            file["next_observations"] = np.concatenate([one.observations[1:] for one in episodes])
            file["terminals"], file["timeouts"] = last, np.zeros_like(last)
        minari_format.write(paths["minari"], episodes, gymnasium.make(task.spec), "repeated episodes")
        with paths["d3rlpy"].open("w+b") as file:
            dump([Episode(*one.for_d3rlpy([task.observation_space.shape[0]])) for one in episodes], file)
        return {n: json.loads(subprocess.check_output([sys.executable, "-c", LOAD, path])) for n, path in paths.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="*", choices=NAMES, default=NAMES)
    parser.add_argument("--turns", type=int, default=3, help="timed turns for each trainer; 0 skips them")
    parser.add_argument("--seconds", type=float, default=2, help="the length of one of fit's turns")
    parser.add_argument("--seeds", type=int, default=3, help="seeds for the comparison of returns; 0 skips it")
    parser.add_argument("--steps", type=int, default=4000, help="updates for the comparison of returns")
    parser.add_argument("--load", type=int, nargs="*", default=[10**6], help="sizes of dataset to load, in steps")
    options = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    torch.set_num_threads(1)
    threadpool_limits(1)  # NumPy's too

    hopper, cart_pole, pole = offline_task("Hopper-v5"), offline_task("CartPole-v1"), simulator("cartpole")
    hops, pushes = collect(hopper, range(100), noise=0.2, seed=0), pole.log(300, np.random.default_rng(0))

    def value(agent):
        if agent.get_action_type().name == "DISCRETE":
            return pole.value(agent.predict)
        return next(returns_job("", algos.pack(agent), hopper, episodes=20, seed=0).run()).arrays["plain"].mean()

    found = {"updates_per_second": {}, "returns": {}}
    for name in options.algorithms:
        discrete = name == "dqn" or ALGORITHMS[name].discrete
        task, data = (cart_pole, pushes) if discrete else (hopper, hops)
        if options.turns:
            blueprint = blueprint_of(name, task, steps=10**6 if discrete else 4)
            found["updates_per_second"][name] = speed(blueprint, data, options.turns, options.seconds)
        if options.seeds and name in WITH_RETURNS:
            small = blueprint_of(name, task, steps=options.steps, hidden=[128, 128], learning_rate=1e-3)
            found["returns"][name] = returns(small, data, value, options.seeds, options.steps)
        print(name, *(part.get(name, "") for part in found.values()), file=sys.stderr)
    print(
        json.dumps(
            found | {"processor": processor(), "loading": [loading(hopper, hops, steps) for steps in options.load]}
        )
    )


if __name__ == "__main__":
    main()
