"""The time that `vestige audit` takes on 200 maps, and `vestige forget` on 5,000 steps with `shrink-perturb`."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import vestige
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.records.logs import open_dataset
from vestige.records.tasks import offline_task
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec


def timed(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "vestige", *arguments, "--out", "out"], check=True, stdout=sys.stderr)
    return {"seconds": round(time.perf_counter() - start), "results": json.loads(Path("out/results.json").read_text())}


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["audit", "forget"])
    parser.add_argument("--task", default="MiniGrid-FourRooms-v0", help="for audit")
    parser.add_argument("--updates", type=int, default=10_000, help="of the original, for forget")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print(json.dumps(audit(options.task) if options.command == "audit" else forget(options.updates), indent=1))


if __name__ == "__main__":
    main()
