"""`sharded` is SISA (Bourtoule et al. 2021), without its slices: a request retrains only the shards that it touches."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from vestige.agents.d3rlpy import Blueprint
from vestige.agents.d3rlpy.settings import COUNTED_IN_STEPS
from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import derived
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec, Trainer, Training

SHARD_STREAM = 0


def shard_of(name: str, shards: int) -> int:
    """By an owner's name or a trajectory's hash alone, so that removing one never moves another."""
    return int(hashlib.sha256(name.encode()).hexdigest(), 16) % shards


def new_ensemble(blueprint: Blueprint, steps: int, shards: int) -> dict[str, Any]:
    """The shards share the steps, and the warm-ups shrink to match."""
    params = blueprint["config"]["params"]
    params = params | {name: max(1, params[name] // shards) for name in COUNTED_IN_STEPS if name in params}
    own = blueprint | {"config": blueprint["config"] | {"params": params}}
    return {"shards": shards, "steps": max(1, steps // shards), "blueprint": own}


def sharded(trajectories: Trajectories, shards: int) -> dict[int, Trajectories]:
    """By owner where there is one, so that a person's request touches one shard."""
    numbers = np.array([shard_of(trajectories.owners.get(name, name), shards) for name in trajectories.ids])
    return {int(number) + 1: trajectories.where(numbers == number) for number in np.unique(numbers)}


def shard_trainer(ensemble: Mapping[str, Any]) -> Trainer:
    return OfflineTrainer(ensemble["blueprint"], ensemble["steps"])


def shard_jobs(trainer: Trainer, parts: Mapping[str, Trajectories], seed: int) -> dict[str, Training]:
    seeds = {name: derived(seed, SHARD_STREAM, *f"{name}.d3".encode()) for name in parts}
    return trainer.jobs({name: Spec(name, parts[name], seeds[name]) for name in parts})
