"""PufferLib's PPO with the paper's network and schedule. It trains a round for each line.

With the argument `minigrid` it plays FourRooms through its own MiniGrid binding. With `free` the environment does no
work at all, which bounds what one of its environments in C could reach.
"""

import configparser
import sys
import tempfile
from ast import literal_eval
from contextlib import redirect_stdout, suppress
from pathlib import Path

import gymnasium
import minigrid.wrappers
import numpy as np
import pufferlib.emulation
import pufferlib.vector
import torch
from pufferlib import pufferl
from torch import nn

ENVS = 16


class Free(pufferlib.PufferEnv):
    def __init__(self, buf=None, seed=0):
        self.single_observation_space = gymnasium.spaces.Box(0, 255, (7, 7, 3), np.uint8)
        self.single_action_space, self.num_agents = gymnasium.spaces.Discrete(7), ENVS
        super().__init__(buf)

    def reset(self, seed=None):
        self.observations[:] = np.random.default_rng(0).integers(9, size=self.observations.shape)
        return self.observations, []

    def step(self, actions):
        return self.observations, self.rewards, self.terminals, self.truncations, []


def four_rooms(buf=None, seed=0):
    env = minigrid.wrappers.ImgObsWrapper(gymnasium.make("MiniGrid-FourRooms-v0", disable_env_checker=True))
    return pufferlib.emulation.GymnasiumPufferEnv(env=env, buf=buf)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        first = nn.Conv2d(3, 16, 2), nn.ReLU(), nn.MaxPool2d(2)
        self.trunk = nn.Sequential(*first, nn.Conv2d(16, 32, 2), nn.ReLU(), nn.Conv2d(32, 64, 2), nn.ReLU())
        self.actor, self.critic = (nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n)) for n in (7, 1))

    def forward(self, views, state=None):
        embeddings = self.trunk(views.permute(0, 3, 1, 2).float()).flatten(1)
        return self.actor(embeddings), self.critic(embeddings)

    forward_eval = forward


class Quiet(pufferl.PuffeRL):
    def print_dashboard(self, **ignored):
        pass


def settings(folder):
    defaults, found = configparser.ConfigParser(), {}
    defaults.read(Path(pufferlib.__file__).parent / "config" / "default.ini")
    for key, text in defaults["train"].items():
        found[key] = text
        with suppress(ValueError, SyntaxError):
            found[key] = literal_eval(text)
    found |= {"env": "rooms", "use_rnn": False, "device": "cpu", "optimizer": "adam", "learning_rate": 1e-3}
    return found | {"bptt_horizon": 128, "minibatch_size": 256, "update_epochs": 4, "data_dir": folder}


torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as folder:
    if sys.argv[1] == "free":
        envs = pufferlib.vector.make(Free)
    else:
        envs = pufferlib.vector.make(four_rooms, backend=pufferlib.vector.Serial, num_envs=ENVS)
    trainer = Quiet(settings(folder), envs, Network())
    trainer.utilization.stop()
    for _ in sys.stdin:
        with redirect_stdout(sys.stderr):
            trainer.evaluate()
            trainer.train()
        print(2048, flush=True)
