"""Agents an hour when they train as one stack, as they do on a GPU, and when each trains alone on a core.

The PPO agents are the demo's, at 204,800 frames. The offline agents are TD3+BC of d3rlpy's size, at 1,000 updates.
"""

import argparse
import json
import time
from collections import deque

import torch
from threadpoolctl import threadpool_limits

from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.records.tasks import offline_task
from vestige.records.trajectories import Trajectories
from vestige.runtime.cluster import connect
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec
from vestige.workflows.collection import collect
from vestige.workflows.studies import Layers, plan_study


def online():
    plan = plan_study(Layers.read("demo", {"recipe.min_frames": 204_800, "recipe.max_frames": 204_800}), print)[0]
    return PPOTrainer(plan.config.recipe), plan.specs[0].records


def offline():
    task = offline_task("Hopper-v5")
    blueprint = AgentSettings(algorithm="td3+bc").blueprint(task.observation_space.shape[0], task.action_space)
    return OfflineTrainer(blueprint, 1000), Trajectories(collect(task, range(20), noise=0.2, seed=0))


def an_hour(training, agents):
    start = time.perf_counter()
    deque(training, maxlen=0)
    return round(agents * 3600 / (time.perf_counter() - start))


def rates(trainer, records, sizes, device):
    specs = [Spec(f"agent {seed}", records, seed) for seed in range(max(sizes))]
    for warm_up in trainer.fit(specs[0]), trainer.fit_stack(specs[:1], [None], device):
        next(warm_up)
    stacked = {size: an_hour(trainer.fit_stack(specs[:size], [None] * size, device), size) for size in sizes}
    return {"alone": an_hour(trainer.fit(specs[0]), 1), **stacked}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="PyTorch's name for it")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 16, 256], help="agents in a stack")
    options = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)  # NumPy's too
    with connect(cpus=1):
        kinds = {"ppo": online(), "td3+bc": offline()}
        found = {name: rates(*kind, options.sizes, options.device) for name, kind in kinds.items()}
    print(json.dumps({"device": options.device, "agents_an_hour": found}))


if __name__ == "__main__":
    main()
