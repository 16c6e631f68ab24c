"""Trajectories and small agents that the offline tests share."""

import numpy as np
import pandas as pd
import torch
from gymnasium import spaces

from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.settings import ALGORITHMS, AgentSettings
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.records.trajectories import Trajectory
from vestige.training.d3rlpy.updates import updates
from vestige.unlearning.request import Request


def logged(count=9, discrete=False, seed=0, centre=0.0):
    """Of unequal lengths: terminated, cut off with the final observation, and cut off without it, in turn."""
    rng, made = np.random.default_rng(seed), []
    for number in range(count):
        steps = 8 + number % 5
        observations = rng.normal(centre, 1, (steps + (number % 3 < 2), 4))
        actions = rng.integers(3, size=(steps, 1)) if discrete else rng.uniform(-0.9, 0.9, (steps, 2))
        columns = (np.float32(column) for column in (observations, actions, rng.uniform(0.5, 1.5, steps)))
        made.append(Trajectory(*columns, terminated=number % 3 == 0))
    return made


WITH_CRITIC = [name for name, algorithm in ALGORITHMS.items() if algorithm.has_critic]


def blueprint(name, steps=20, bound=1, **settings):
    if name in ("bcq", "bear"):
        settings["options"] = {"n_action_samples": 5} | settings.get("options", {})
    actions = spaces.Discrete(3) if ALGORITHMS[name].discrete else spaces.Box(-bound, bound, (2,))
    small = {"hidden": [16], "batch_size": 16} | settings
    return AgentSettings(algorithm=name, steps=steps, **small).blueprint(4, actions)


def trained(name, steps=20, data=None, **settings):
    data = data or logged(discrete=ALGORITHMS[name].discrete)
    agent = algos.create(blueprint(name, max(steps, 1), **settings), seed=0)
    algos.fit_scalers(agent, data)
    list(updates(agent, Transitions(agent, data), steps, np.random.default_rng(0)))
    return agent, data


def request_for(entry, retained, forgotten, steps):
    def copy():
        return algos.unpack(entry, seed=1)

    return Request(copy(), copy, retained, forgotten, steps, np.random.default_rng(1))


def weights(agent, *names):
    nets = algos.networks(agent)
    return torch.cat([weight.detach().ravel() for name in names or nets for weight in nets[name].parameters()])


def served(path, **inputs):
    """The action of an exported policy."""
    import onnxruntime  # after Vestige, which switches its reporting off

    return onnxruntime.InferenceSession(str(path)).run(["action"], {k: np.float32(v) for k, v in inputs.items()})[0]


def as_table(trajectories, owners=4):
    """Episodes 100, 101..., whose owners take turns."""
    parts = []
    for number, one in enumerate(trajectories):
        columns = {f"obs_{n}": column for n, column in enumerate(one.observations[: len(one)].T)}
        columns |= {f"action_{n}": column for n, column in enumerate(one.actions.T)}
        ends = (np.arange(len(one)) == len(one) - 1) & one.terminated
        names = {"episode": 100 + number, "owner": f"Person {number % owners}"}
        parts.append(pd.DataFrame(names | columns | {"reward": one.rewards, "terminal": ends}))
    return pd.concat(parts, ignore_index=True)
