"""What a reset seed gives, as a hash, and the check that the same seed always gives the same."""

import hashlib
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from vestige.records.observations import joined
from vestige_analysis.errors import UserError

FINGERPRINT_STEPS = 20
CHECKED_SEEDS = range(8)


def content_hash(env: gym.Env, seed: int) -> str:
    """It resets the environment, and leaves a MiniGrid at the start of that episode."""
    observation, _ = env.reset(seed=seed)
    if not isinstance(core := env.unwrapped, MiniGridEnv):
        return _fingerprint(env, observation)
    grid = core.grid.encode()
    return hashlib.sha256(repr((grid.shape, pose_of(core), core.mission)).encode() + grid.tobytes()).hexdigest()


def pose_of(core: MiniGridEnv) -> tuple[int, int, int]:
    return int(core.agent_pos[0]), int(core.agent_pos[1]), int(core.agent_dir)


def check_seeds(env: gym.Env, another: gym.Env) -> None:
    """Otherwise the agent would be asked about other records than its members, and would seem to reveal nothing.

    The second pass runs backwards in `another` instance, so that a task that only counts its resets fails too.
    """
    first = {seed: content_hash(env, seed) for seed in CHECKED_SEEDS}
    for seed in reversed(CHECKED_SEEDS):
        if content_hash(another, seed) != first[seed]:
            raise UserError(
                f"a seed does not fix the record: the environment gave two different episodes for reset(seed={seed}). "
                "Every wrapper must pass the seed on, so leave out any that picks the training seeds. All that is "
                "random in a task must come from self.np_random, which super().reset(seed=seed) seeds"
            )


def _fingerprint(env: gym.Env, first: Any) -> str:
    """An opaque environment's content is what it shows under one fixed sequence of actions."""
    digest = hashlib.sha256(joined(first, steps=False).tobytes())
    env.action_space.seed(0)
    for _ in range(FINGERPRINT_STEPS):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        digest.update(joined(observation, steps=False).tobytes() + np.float64(reward).tobytes())
        if terminated or truncated:
            break
    return digest.hexdigest()
