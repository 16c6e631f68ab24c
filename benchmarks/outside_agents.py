"""Whether `vestige audit` finds what is there, and no more, in agents that their own libraries trained.

Of each kind, one agent trains on the listed members. Another trains on other records, and is audited again and again
with made-up lists of members. Every audit has the default settings. It needs the extra `dev`.
"""

import argparse
import json
import sys
from collections import Counter
from contextlib import chdir, redirect_stdout
from copy import deepcopy
from functools import partial
from pathlib import Path
from unittest import mock

import vestige  # isort: skip. It turns the libraries' telemetry off

import d3rlpy
import gymnasium as gym
import numpy as np
import pandas as pd
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.vec_env import DummyVecEnv

from outside_tasks import Corridor, Lake, OnSeeds, Steering
from vestige.records.logs import open_dataset

MEMBERS, EPISODES, STEPS = 40, 60, 30  # seeds, or logged episodes of so many steps
SIZED = {"batch_size": 128, "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()}
LAYERS = d3rlpy.models.VectorEncoderFactory([128, 128])
ONLINE = {
    "SB3 DQN": (DQN, "MlpPolicy", Lake, 30_000, {"learning_rate": 1e-3, "target_update_interval": 250, "gamma": 0.9}),
    "SB3 SAC": (SAC, "MlpPolicy", Steering, 3000, {"learning_rate": 2e-3, "batch_size": 128}),
    "RecurrentPPO": (RecurrentPPO, "MlpLstmPolicy", Corridor, 8192, {"learning_rate": 3e-3, "batch_size": 256}),
}
OFFLINE = {
    "d3rlpy BC": (d3rlpy.algos.BCConfig(encoder_factory=LAYERS, **SIZED), "Hopper", 5000),
    "d3rlpy DiscreteCQL": (
        d3rlpy.algos.DiscreteCQLConfig(encoder_factory=LAYERS, learning_rate=1e-3, target_update_interval=200, **SIZED),
        "Acrobot",
        5000,
    ),
    "d3rlpy IQL": (
        d3rlpy.algos.IQLConfig(
            **{f"{part}_encoder_factory": LAYERS for part in ("actor", "critic", "value")},
            actor_learning_rate=1e-3,
            **SIZED,
        ),
        "Hopper",
        4000,
    ),
}
EXPORTS = {"SB3 DQN": "ONNX of the DQN", "d3rlpy BC": "ONNX of the BC"}


def played(name, seed):
    """Train both agents. Each audit's files and options follow, and a function that draws a list of members."""
    kind, policy, task, frames, settings = ONLINE[name]
    for role, first in ("memoriser", 0), ("other", MEMBERS):
        seeds, recurrent = 1000 * seed + first + np.arange(MEMBERS), kind is RecurrentPPO
        network = {"net_arch": [64], "lstm_hidden_size": 64} if recurrent else {"net_arch": [128, 128]}
        envs = DummyVecEnv([lambda seeds=seeds, n=n: OnSeeds(task(), np.roll(seeds, n)) for n in range(4**recurrent)])
        model = kind(policy, envs, seed=seed, policy_kwargs=network, **settings).learn(frames)
        model.save(f"{role}.zip")
        if name in EXPORTS:
            torch.onnx.export(
                model.q_net,
                (torch.zeros(1, *task.observation_space.shape),),
                f"{role}.onnx",
                dynamo=False,
                output_names=["q_values"],
            )
    options = {"env": f"outside_tasks:{task.__name__}", "trust_pickle": True}
    return ".zip", options, 1000 * seed + np.arange(MEMBERS), lambda rng: rng.integers(10**6, 10**9, MEMBERS)


def logged(name, seed):
    config, task, updates = OFFLINE[name]
    table = hops(seed) if task == "Hopper" else swings(seed)
    table[table.episode < 2 * EPISODES].to_csv("log.csv", index=False)
    for role, first in ("memoriser", 0), ("other", 2 * EPISODES):
        episodes = [
            d3rlpy.dataset.Episode(*(np.float32(one.filter(like=part)) for part in ("obs", "action", "reward")), False)
            for _, one in table[table.episode.between(first, first + EPISODES - 1)].groupby("episode")
        ]
        d3rlpy.seed(seed)
        (agent := deepcopy(config).create()).fit(
            d3rlpy.dataset.create_infinite_replay_buffer(episodes),
            n_steps=updates,
            n_steps_per_epoch=updates,
            show_progress=False,
            logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        )
        agent.save(f"{role}.d3")
        if name in EXPORTS:
            with mock.patch("torch.onnx.export", partial(torch.onnx.export, dynamo=False)):  # d3rlpy needs the old one
                agent.save_policy(f"{role}.onnx")
    return ".d3", {"dataset": "log.csv"}, range(EPISODES), lambda rng: rng.permutation(2 * EPISODES)[:EPISODES]


def hops(seed):
    vestige.collect_dataset("Hopper-v5", 3 * EPISODES, out="hops", step_limit=STEPS, seed=seed)
    return as_table((one.observations[: len(one)], one.actions, one.rewards) for one in open_dataset("hops").usable)


def swings(seed):
    """Acrobot, pushed along with its second joint in two steps of three, and else at random."""
    env, rng, episodes = gym.make("Acrobot-v1"), np.random.default_rng(seed), []
    for _ in range(3 * EPISODES):
        seen, steps = env.reset(seed=int(rng.integers(2**31)))[0], []
        for _ in range(STEPS):
            action = 2 * int(seen[5] > 0) if rng.random() < 2 / 3 else int(rng.integers(3))
            after, reward, *_ = env.step(action)
            steps.append((seen, [action], reward))
            seen = after
        episodes.append(map(np.array, zip(*steps, strict=True)))
    return as_table(episodes)


def as_table(episodes):
    parts = [
        pd.DataFrame(seen).add_prefix("obs_").join(pd.DataFrame(actions).add_prefix("action_")).assign(reward=rewards)
        for seen, actions, rewards in episodes
    ]
    return pd.concat(parts, keys=range(len(parts)), names=["episode"]).reset_index("episode")


def audited(agent, members, options):
    Path("members.txt").write_text("\n".join(map(str, members)))
    results = vestige.audit(agent, members="members.txt", out=f"out-{agent}", store="store", quiet=True, **options)
    strongest = results["attacks"][results["strongest"]]
    return {key: results[key] for key in ("verdict", "strongest")} | {
        "auc": strongest["auc"],
        "auc_interval": strongest["auc_interval"],
        "each": {name: attack["auc"] for name, attack in results["attacks"].items()},
    }


def rows(name, seed, nulls):
    suffix, options, members, made_up = (played if name in ONLINE else logged)(name, seed)
    for place, (label, ending) in enumerate([(name, suffix), *[(EXPORTS.get(name), ".onnx")] * (name in EXPORTS)]):
        rng = np.random.default_rng([seed, [*ONLINE, *OFFLINE].index(name), place])
        options |= {"gamma": ONLINE[name][-1]["gamma"]} if place and name in ONLINE else {}  # ONNX does not hold it
        memoriser = audited(f"memoriser{ending}", members, options)
        others = [audited(f"other{ending}", made_up(rng), options) for _ in range(nulls)]
        print(label, memoriser, Counter(one["verdict"] for one in others), flush=True)
        yield label, {"memoriser": memoriser, "nulls": [[one["verdict"], one["auc"]] for one in others]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, for the agents and their audits")
    parser.add_argument("--kinds", nargs="+", default=[*ONLINE, *OFFLINE], choices=[*ONLINE, *OFFLINE])
    parser.add_argument("--nulls", type=int, default=13, help="for each row")
    parser.add_argument("--seed", type=int, default=0)
    options, measured = parser.parse_args(), {}
    torch.set_num_threads(1)
    for name in options.kinds:
        (folder := options.folder / name).mkdir(parents=True)
        with chdir(folder), redirect_stdout(sys.stderr):
            measured |= rows(name, options.seed, options.nulls)
    print(json.dumps(measured, indent=1))


if __name__ == "__main__":
    main()
