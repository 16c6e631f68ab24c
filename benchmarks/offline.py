"""Updates per second beside d3rlpy's own `fit`, on one core; TD3+BC's return under both; and the loading of datasets.

Both train the same agent from the same blueprint, in turns, so that a change in the machine's load meets both alike.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import structlog
import torch
from d3rlpy.dataset import Episode, create_infinite_replay_buffer, dump
from d3rlpy.logging import NoopAdapterFactory
from scipy.stats import sem

from vestige.agents.agent import RandomAgent
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.settings import ALGORITHMS, AgentSettings
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.agents.rollouts import log_episodes
from vestige.records.logs import minari_format
from vestige.records.tasks import offline_task
from vestige.training.d3rlpy.updates import updates
from vestige.workflows.collection import collect
from vestige.workflows.returns import returns_job

LOAD = """
import json, sys, time
start = time.perf_counter()
import vestige
steps = vestige.dataset_info(sys.argv[1])["steps"]
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps({"steps": steps, "seconds": round(time.perf_counter() - start, 1), "gigabytes": round(peak / 1e6, 2)}))
"""


def trainers(task, data, settings, seed):
    """For `fit` and for us: an agent, and a function that trains it for some steps."""
    blueprint = settings.blueprint(task.observation_space.shape[0], task.action_space)
    theirs, ours = algos.create(blueprint, seed), algos.create(blueprint, seed)
    for agent in theirs, ours:
        algos.fit_scalers(agent, data)
    buffer = create_infinite_replay_buffer([Episode(*one.for_d3rlpy(ours.observation_shape)) for one in data])
    transitions, rng = Transitions(ours, data), np.random.default_rng(seed)
    np.random.seed(seed)  # noqa: NPY002 (d3rlpy samples with the global generator)

    def fit(steps):
        theirs.fit(buffer, steps, steps, logger_adapter=NoopAdapterFactory(), show_progress=False)

    return {"fit": (theirs, fit), "vestige": (ours, lambda steps: list(updates(ours, transitions, steps, rng)))}


def timed(train, steps):
    start = time.perf_counter()
    train(steps)
    return steps / (time.perf_counter() - start)


def speed(task, data, settings, turns, seconds):
    pair = trainers(task, data, settings, seed=0)
    for _, train in pair.values():
        train(4)  # past the warm-ups, which `settings` make short
    steps = max(4, round(seconds * timed(pair["fit"][1], 8)))
    rates = np.median([[timed(train, steps) for _, train in pair.values()] for _ in range(turns)], 0)
    return {**dict(zip(pair, rates.round(1).tolist(), strict=True)), "ratio": round(rates[1] / rates[0], 2)}


def learning(task, data, seeds, steps):
    returns = {"fit": [], "vestige": []}
    settings = AgentSettings(steps=steps, hidden=[128, 128], learning_rate=1e-3)
    for seed in range(seeds):
        for name, (agent, train) in trainers(task, data, settings, seed).items():
            train(steps)
            played = next(returns_job(name, algos.pack(agent), task, episodes=20, seed=0).run())
            returns[name].append(round(played.arrays["plain"].mean(), 1))
    return returns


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
    parser.add_argument("--json", action="store_true", help="end with one line of JSON")
    parser.add_argument("--turns", type=int, default=3, help="timed turns for each trainer; 0 skips them")
    parser.add_argument("--seconds", type=float, default=2, help="the length of one of fit's turns")
    parser.add_argument("--seeds", type=int, default=3, help="seeds for the comparison of returns; 0 skips it")
    parser.add_argument("--steps", type=int, default=4000, help="updates for the comparison of returns")
    parser.add_argument("--load", type=int, nargs="*", default=[10**6], help="sizes of dataset to load, in steps")
    options = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    torch.set_num_threads(1)

    hopper, cart_pole = offline_task("Hopper-v5"), offline_task("CartPole-v1")
    hops = collect(hopper, range(100), noise=0.2, seed=0)
    pushes = log_episodes(RandomAgent(cart_pole.action_space, 0), cart_pole, range(200))
    found = {"updates_per_second": {}}
    print(f"{'updates/s':14}{'fit':>8}{'vestige':>9}{'ratio':>7}")
    for name, algorithm in ALGORITHMS.items() if options.turns else ():
        if not algorithm.has_critic and name != "bc":
            continue
        task, data = (cart_pole, pushes) if algorithm.discrete else (hopper, hops)
        settings = AgentSettings(algorithm=name, steps=10**6 if algorithm.discrete else 4)
        row = found["updates_per_second"][name] = speed(task, data, settings, options.turns, options.seconds)
        print("{:14}{fit:8}{vestige:9}{ratio:7}".format(name, **row), flush=True)
    for name in ("bc", "td3+bc", "iql") if options.turns else ():
        settings = AgentSettings(algorithm=name, steps=4, hidden=[128, 128])
        row = speed(hopper, hops, settings, options.turns, options.seconds)
        found.setdefault("with_128_units", {})[name] = row
        print("{:14}{fit:8}{vestige:9}{ratio:7}".format(f"{name}, 128", **row), flush=True)
    found["td3+bc_returns"] = learning(hopper, hops, options.seeds, options.steps)
    for name, returns in found["td3+bc_returns"].items() if options.seeds > 1 else ():
        print(f"TD3+BC's return under {name}: {np.mean(returns):.0f} ± {sem(returns):.0f} (s.e.)", flush=True)
    found["loading"] = [loading(hopper, hops, steps) for steps in options.load]
    for name, row in (pair for size in found["loading"] for pair in size.items()):
        print("{}: {steps:,} steps load in {seconds} s and {gigabytes} GB, imports included".format(name, **row))
    if options.json:
        print(json.dumps(found))


if __name__ == "__main__":
    main()
