"""Train behaviour policies with Stable-Baselines3's PPO, and write them into the package. It needs `make install`."""

import sys
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import safetensors.numpy
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from vestige.agents.behaviours import TASKS, file_of

STEPS = {"Hopper-v5": 1_000_000, "HalfCheetah-v5": 800_000, "Walker2d-v5": 1_500_000}


def train(task: str, second: bool) -> dict[str, np.ndarray]:
    """The second policy has another seed, and so another gait, and half the steps."""
    gamma = 0.998 if task.startswith("Walker2d") else 0.99  # at 0.99 Walker2d soon falls; at 0.998 Hopper only stands
    envs = VecNormalize(DummyVecEnv([partial(gymnasium.make, task)] * 16), gamma=gamma)
    ppo = PPO(
        "MlpPolicy",
        envs,
        learning_rate=lambda remaining: 1e-3 * remaining,
        gamma=gamma,
        n_steps=256,
        batch_size=256,
        policy_kwargs={"log_std_init": -1},
        seed=int(second),
        device="cpu",
    ).learn(STEPS[task] // 2 if second else STEPS[task])
    seen: Any = envs.obs_rms
    arrays = {"mean": np.asarray(seen.mean), "scale": np.sqrt(seen.var + envs.epsilon)}
    layers = [*list(ppo.policy.mlp_extractor.policy_net)[::2], ppo.policy.action_net]
    for number, layer in enumerate(layers):
        arrays |= {f"{name}{number}": tensor.numpy() for name, tensor in layer.state_dict().items()}
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or TASKS:
        for second in False, True:
            safetensors.numpy.save_file(train(name, second), file_of(name, second))
