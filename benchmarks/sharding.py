"""Why a sharded agent returns less than one that trained on the whole log, and at what size it catches up.

python benchmarks/sharding.py HalfCheetah-v5
"""

import argparse
import json
from collections import deque

import numpy as np
import torch

from vestige.agents.behaviours import NOISE
from vestige.agents.d3rlpy.ensemble import join_members
from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.records.tasks import offline_task
from vestige.records.trajectories import Trajectories
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec
from vestige.unlearning import sisa
from vestige.workflows.collection import collect
from vestige.workflows.returns import returns_job

SHARDS, STEP_LIMIT, UPDATES_FOR_AN_EPISODE, ROLLOUTS = 4, 150, 50, 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--episodes", type=int, nargs="+", default=[200, 800])
    parser.add_argument("--whole-only", action="store_true", help="train no shards, which halves the cost")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    torch.set_num_threads(1)
    task, settings = offline_task(given.task, STEP_LIMIT), AgentSettings(hidden=[128, 128], learning_rate=0.001)
    blueprint = settings.blueprint(task.observation_space.shape[0], task.action_space)
    log = Trajectories(collect(task, range(max(given.episodes)), NOISE, given.seed))

    def trained(data: Trajectories, steps: int, number: int = 0) -> Entry:
        (entry,) = deque(OfflineTrainer(blueprint, steps).fit(Spec("", data, given.seed + number)), maxlen=1)
        return entry

    def played(agent: Entry) -> float:
        (returns,) = returns_job("", agent, task, ROLLOUTS, given.seed).run()
        return float(returns.arrays["plain"].mean())

    rows = []
    for count in given.episodes:
        data, steps = log[:count], count * UPDATES_FOR_AN_EPISODE
        row = {"episodes": count, "updates": steps, "whole": played(trained(data, steps))}
        rows.append(row)
        if given.whole_only:
            continue
        parts = sisa.sharded(data, SHARDS)
        members = [trained(own, steps // SHARDS, number) for number, own in parts.items()]
        row |= {"ensemble": played(join_members(members, 0)), "mean_shard": float(np.mean([*map(played, members)]))}
        if len(rows) == 1:  # a shard is short of both data and updates: take away one at a time
            row |= {
                "fewer_updates": played(trained(data, steps // SHARDS)),
                "less_data": played(trained(parts[1], steps)),
            }
    print(json.dumps({"task": given.task, "seed": given.seed, "shards": SHARDS, "sizes": rows}, indent=1))


if __name__ == "__main__":
    main()
