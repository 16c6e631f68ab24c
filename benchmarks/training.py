"""Frames per second and learning per frame: Vestige beside stock RLlib and Stable-Baselines3, on one core.

All three train the paper's network on the paper's schedule. Speed is measured on 40 FourRooms maps, in turns, so that
a change in the machine's load meets all three alike. DP-SGD takes its turns too. Learning is compared on
MultiRoom-N2-S4, which this recipe learns within the frames that the stock trainers can be given.

With --peers FOLDER, the trainers in peers/ take turns as well, on the same core. peers/install.sh installs them.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import sem
from threadpoolctl import threadpool_limits

from vestige.records.starts import draw_starts
from vestige.runtime.cluster import connect
from vestige.training.ppo.algorithm import PPOConfig
from vestige.workflows.study.config import configure
from vestige.workflows.study.defended import defended
from vestige.workflows.study.plan import make_plan

import stock  # isort: skip (after Vestige, which silences the notice of the old Gym)

SPEED_TASK, LEARNING_TASK = "MiniGrid-FourRooms-v0", "MiniGrid-MultiRoom-N2-S4-v0"
FRAMES_PER_ROUND = 2048
MAP_ROUND = {"maps_per_round": 32, "steps_per_map": 64}  # as many frames, on average


def vestige(task, recipe, members, seed, unit=None):
    config = PPOConfig().agent(recipe, members, seed)
    if unit:
        defense = {"kind": "dp-sgd", "unit": unit} | (MAP_ROUND if unit == "map" else {})
        plain, _ = configure({"task": task.spec.id, "recipe": {"base": "paper"}, "defense": defense})
        config.defended(make_plan(defended(plain, task, {}, {}, notify=lambda notice: None), task).defence)
    algorithm = config.build_algo()
    return lambda: algorithm.train()["env_runners"]["episode_returns"]


TRAINERS = {"vestige": vestige, "rllib": stock.rllib, "sb3": stock.sb3}
PRIVATE = {f"dp-sgd by {unit}": partial(vestige, unit=unit) for unit in ("transition", "map")}
PEERS = {"rejax": ("rejax", "1"), "rejax, 8 agents": ("rejax", "8")}
PEERS |= {"puffer": ("puffer", "minigrid"), "puffer, free env": ("puffer", "free")}


def build(trainer, task_name, seed, **recipe):
    config, task = configure({"task": task_name, "recipe": {"base": "paper", **recipe}})
    return (TRAINERS | PRIVATE)[trainer](task, config.recipe, draw_starts(task, 40, np.random.default_rng(seed)), seed)


def peer(folder, library, argument):
    """A function that trains one round in the peer's own process, which ends when its input closes."""
    own = folder.absolute() / library
    command = [own / "bin" / "python", Path(__file__).absolute().parent / "peers" / f"{library}_ppo.py", argument]
    # PufferLib leaves a link called `resources` in the folder in which it is imported.
    process = subprocess.Popen(command, cwd=own, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def train():
        print(file=process.stdin, flush=True)
        return int(process.stdout.readline())

    return train


def speed(turns, seconds, peers):
    """Frames per second over all turns, after two rounds of warming up."""
    trainers = {name: build(name, SPEED_TASK, seed=0) for name in TRAINERS | PRIVATE}
    trainers |= {name: peer(peers, *how) for name, how in PEERS.items() if peers}
    frames, spent = dict.fromkeys(trainers, 0), dict.fromkeys(trainers, 0.0)
    for train in *trainers.values(), *trainers.values():
        train()
    for _ in range(turns):
        for name, train in trainers.items():
            start = time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                trained = train()
                frames[name] += trained if name in PEERS else FRAMES_PER_ROUND
            spent[name] += elapsed
    return {name: round(frames[name] / spent[name]) for name in trainers}


def learning(seeds, rounds):
    """For each trainer and seed, the mean return in every round."""
    curves = {name: [] for name in TRAINERS}
    for name in TRAINERS:
        for seed in range(seeds):
            print(f"learning: {name}, seed {seed}", file=sys.stderr)
            # Stock RLlib always standardises advantages, and has neither the L2 term nor PPO's value clipping.
            train = build(name, LEARNING_TASK, seed, standardise_advantages=True, l2=0, value_clip=None)
            curves[name].append([round(float(np.mean(train())), 4) for _ in range(rounds)])
    return curves


def over_seeds(returns):
    return f"{returns.mean():.2f} ± {sem(returns):.2f}" if len(returns) > 1 else f"{returns[0]:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="end with one line of JSON")
    parser.add_argument("--turns", type=int, default=3, help="timed turns for each trainer")
    parser.add_argument("--seconds", type=float, default=4, help="the least length of a turn")
    parser.add_argument("--seeds", type=int, default=3, help="seeds for the learning comparison; 0 skips it")
    parser.add_argument("--rounds", type=int, default=16, help="rounds for the learning comparison")
    parser.add_argument("--peers", type=Path, help="the folder that peers/install.sh was given")
    options = parser.parse_args()

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")  # RLlib registers its environment again for each seed
    with connect(cpus=1), threadpool_limits(1):
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        rates = speed(options.turns, options.seconds, options.peers)
        curves = learning(options.seeds, options.rounds) if options.seeds else {}

    print(f"{'trainer':22}{'frames/s':>10}{'x RLlib':>9}   mean return over the run, and in its last round (± s.e.)")
    for name, rate in rates.items():
        returns = np.array(curves.get(name, []))
        learned = f"{over_seeds(returns.mean(1))}, {over_seeds(returns[:, -1])}" if returns.size else "not run"
        print(f"{name:22}{rate:10,}{rate / rates['rllib']:9.1f}   {learned}")
    if options.json:
        measured = {
            "frames_per_second": {name: rate for name, rate in rates.items() if name not in PRIVATE},
            "times_rllib": round(rates["vestige"] / rates["rllib"], 1),
            "cost_of_a_frame": {name: round(rates["vestige"] / rates[name], 2) for name in PRIVATE},
            "return_by_round": curves,
        }
        print(json.dumps(measured))


if __name__ == "__main__":
    main()
