"""What commands cost on a user's own files: `audit` on 200 maps or on a log of 1M steps, and `forget`."""

import argparse
import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from gymnasium.spaces import Box

import vestige
from study import measured
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.records.logs import open_dataset
from vestige.records.tasks import offline_task
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec


def timed(*arguments):
    return measured(*arguments, "--out", "out") | {"results": json.loads(Path("out/results.json").read_text())}


def audit(task):
    settings = {"task": task, "records": {"members": 200, "non_members": 2, "public": 2}, "attacks": "return-only"}
    vestige.run(settings | {"shadows": 1, "rollouts": 1}, out="study", store="store", quiet=True)
    private = json.loads(Path("study/private/results.json").read_text())
    Path("members.txt").write_text("\n".join(str(one["seed"]) for one in private["records"] if one["member"][0]))
    return timed("audit", f"store/{private['stored']['target 1']}", "--env", task, "--members", "members.txt")


def forget(updates):
    """TD3+BC at d3rlpy's own sizes, on 50 episodes of 100 steps, three of which are removed."""
    vestige.collect_dataset("Hopper-v5", 50, out="hops", step_limit=100)
    blueprint = AgentSettings().blueprint(11, offline_task("Hopper-v5").action_space)
    *_, entry = OfflineTrainer(blueprint, updates).fit(Spec("agent", open_dataset("hops").usable, seed=0))
    algos.unpack(entry).save("agent.d3")
    request = "agent.d3", "--dataset", "hops", "--episodes", "3,17,40"
    return timed("forget", *request, "--method", "shrink-perturb", "--env", "Hopper-v5")


def log(updates):
    """50,000 episodes of 20 steps and 10,000 owners in one CSV. IQL, at d3rlpy's own sizes, trains on four fifths."""
    rng, rows = np.random.default_rng(0), np.arange(1_000_000)
    table = pd.DataFrame(rng.normal(size=(len(rows), 11))).add_prefix("obs_")
    for number in range(3):
        table[f"action_{number}"] = np.tanh(table[f"obs_{number}"] + rng.normal(size=len(rows)) / 2)
    table = table.assign(reward=rng.normal(size=len(rows)), episode=rows // 20, owner=rows // 100, step=rows % 20)
    table.to_csv("log.csv", index=False, float_format="%.6g")
    Path("members.txt").write_text("owner\n0-7999")
    blueprint = AgentSettings(algorithm="iql", steps=updates).blueprint(11, Box(-1, 1, (3,)))
    *_, entry = OfflineTrainer(blueprint, updates).fit(Spec("agent", open_dataset("log.csv").usable[:40_000], seed=0))
    algos.unpack(entry).save("agent.d3")
    reading = measured("dataset", "info", "log.csv", pause=0.05)
    return {"reading": reading} | timed("audit", "agent.d3", "--dataset", "log.csv", "--members", "members.txt")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["audit", "forget", "log"])
    parser.add_argument("--task", default="MiniGrid-FourRooms-v0", help="for audit")
    parser.add_argument("--updates", type=int, default=10_000, help="of the agent, for forget and log")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        command, argument = globals()[options.command], options.task if options.command == "audit" else options.updates
        print(json.dumps(command(argument), indent=1))


if __name__ == "__main__":
    main()
