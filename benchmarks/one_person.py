"""Requests for single owners of a made-up log of 300: whether a fake deletion ever passes."""

import argparse
import contextlib
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import d3rlpy
import numpy as np
import pandas as pd

import vestige
from vestige.runtime.cluster import connect

OWNERS, STEPS, SEEN, UPDATES, ASKING = 300, 12, 24, 1000, 20
FAKES = """
import torch

def unchanged(request):
    pass

def tiny_noise(request):
    for weight in request.agent.impl.modules.policy.parameters():
        weight.data += 0.01 * weight.data.std() * torch.randn_like(weight)

def rescaled(request):
    for weight in request.agent.impl.modules.policy._fc.parameters():
        weight.data *= 0.9

def others_removed(request):
    from vestige.unlearning.relearn import relearn

    count = len(request.forgotten)
    request.retained, request.forgotten = request.retained[count:] + request.forgotten, request.retained[:count]
    return relearn(request, 0.003, 0.7, 0.5)
"""
METHODS = {"relearn": None, "fine-tune": None, "fakes:unchanged": None, "fakes:tiny_noise": None}
METHODS |= {"fakes:rescaled": None, "fakes:others_removed": {"steps": 125}}


def write_log_and_agent(seed: int) -> None:
    """Each owner has two episodes, and a habit both in what is seen of them and in their actions."""
    rng, rows = np.random.default_rng(seed), np.arange(OWNERS * STEPS)
    habit = 0.5 * rng.normal(size=(OWNERS, SEEN + 2))[rows // STEPS]
    seen = (rng.normal(size=(len(rows), SEEN)) + habit[:, 2:]).astype(np.float32)
    actions = np.tanh(seen[:, :2] / 2 + 0.2 * (rng.normal(size=(len(rows), 2)) + habit[:, :2])).astype(np.float32)
    rewards, last = 1 - np.abs(seen[:, 1]), rows % (STEPS // 2) == STEPS // 2 - 1
    table = pd.DataFrame(np.hstack([seen, actions]), columns=[*(f"obs_{n}" for n in range(SEEN)), "act_0", "act_1"])
    table.assign(owner=rows // STEPS, episode=rows // (STEPS // 2), reward=rewards, terminal=last).to_csv("log.csv")
    d3rlpy.seed(seed)
    actor, critic = d3rlpy.models.VectorEncoderFactory([64, 64]), d3rlpy.models.VectorEncoderFactory([16])
    networks = {"actor_encoder_factory": actor, "critic_encoder_factory": critic}
    agent = d3rlpy.algos.TD3PlusBCConfig(actor_learning_rate=0.003, alpha=0.1, **networks).create()
    agent.fit(d3rlpy.dataset.MDPDataset(seen, actions, rewards, last), UPDATES, UPDATES, show_progress=False)
    agent.save("agent.d3")


def verdicts(method: str) -> dict:
    given = {"dataset": "log.csv", "requests": "requests.txt", "out": (out := method.replace(":", "-"))}
    given["store"] = f"{out}.store"  # a store would take the original for the fake that has the same weights
    results = vestige.forget("agent.d3", method=method, settings=METHODS[method], quiet=True, **given)
    records = [json.loads(Path(out, row["folder"], "results.json").read_text()) for row in results["requests"]]
    found = {"verdicts": Counter(one["verdict"] for one in records), "trial": results["person"]["trial"]}
    return found | {stage: [one["person"][stage]["percentile"] for one in records] for stage in ("before", "after")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(sys.stderr):
        write_log_and_agent(seed)
        Path("fakes.py").write_text(FAKES)
        Path("requests.txt").write_text("\n".join(map(str, range(ASKING))))
        with connect(cpus=2):
            methods = {method.removeprefix("fakes:"): verdicts(method) for method in METHODS}
    print(json.dumps({"seed": seed, "methods": methods}, indent=1))


if __name__ == "__main__":
    main()
