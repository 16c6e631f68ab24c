"""Build a d3rlpy agent, and carry it whole through the store: weights, optimisers, scalers and step counter."""

import contextlib
import hashlib
import io
import json
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

with contextlib.redirect_stderr(io.StringIO()):  # the old gym, which d3rlpy imports and we never use, prints a notice
    from d3rlpy import algos
    from d3rlpy.base import LearnableConfigWithShape
    from d3rlpy.dataset import BasicTransitionPicker, Episode
    from d3rlpy.optimizers import OptimizerWrapper
    from d3rlpy.preprocessing import StandardObservationScaler

from vestige.offline.algorithms import Blueprint
from vestige.offline.trajectories import Trajectory, states_of
from vestige.store import Entry

Agent = Any  # one of d3rlpy's QLearningAlgoBase, whose members differ by algorithm
FITTED = ("mean", "std", "minimum", "maximum", "return_min", "return_max")  # what scalers take from the data


def config_class(name: str) -> Any:
    return next(kind for key, kind in vars(algos).items() if key.endswith("Config") and _type_of(kind) == name)


def _type_of(kind: Any) -> str | None:
    return kind.get_type() if "get_type" in vars(kind) else None


def create(blueprint: Blueprint, seed: int, gpu: bool = False) -> Agent:
    kind, params = config_class(blueprint["config"]["type"]), blueprint["config"]["params"]
    config = kind.deserialize_from_dict(kind().serialize_to_dict() | params)
    torch.manual_seed(seed)
    return LearnableConfigWithShape(blueprint["observation_shape"], blueprint["action_size"], config).create(gpu)


def blueprint_of(agent: Agent) -> Blueprint:
    return json.loads(LearnableConfigWithShape(agent.observation_shape, agent.action_size, agent.config).serialize())


def unfitted(agent: Agent, forgotten: Sequence[Trajectory]) -> Blueprint:
    """An action scaler mostly holds the task's bounds. It is refitted only if a forgotten action may have set one."""
    blueprint, names = blueprint_of(agent), ["observation_scaler", "reward_scaler"]
    if (bounds := agent.action_scaler) and any(
        ((one.actions == np.float32(end).ravel()).any())
        for one in forgotten
        for end in (bounds.minimum, bounds.maximum)
    ):
        names.append("action_scaler")
    for scaler in map(blueprint["config"]["params"].get, names):
        scaler["params"] = {key: value for key, value in scaler["params"].items() if key not in FITTED}
    return blueprint


def fit_scalers(agent: Agent, trajectories: Sequence[Trajectory]) -> None:
    if isinstance(scaler := agent.observation_scaler, StandardObservationScaler) and not scaler.built:
        # d3rlpy's own fit visits each step twice in Python, which takes as long as a short unlearning.
        states = states_of(trajectories).reshape(-1, *agent.observation_shape)
        scaler.mean, scaler.std = states.mean(0, np.float64), states.std(0, np.float64)
    episodes = [as_episode(one, agent.observation_shape) for one in trajectories]
    for scaler in agent.observation_scaler, agent.action_scaler, agent.reward_scaler:
        if scaler and not scaler.built:
            scaler.fit_with_transition_picker(episodes, BasicTransitionPicker())


def as_episode(one: Trajectory, observation_shape: Sequence[int]) -> Episode:
    """d3rlpy wants an action for every observation, and never learns from the last row of a cut-off episode."""
    padding = 0 if one.terminated else len(one.observations) - len(one)
    actions, rewards = (np.pad(column, [(0, padding), (0, 0)]) for column in (one.actions, one.rewards[:, None]))
    return Episode(one.observations[: len(actions)].reshape(-1, *observation_shape), actions, rewards, one.terminated)


def is_discrete(agent: Agent) -> bool:
    return agent.get_action_type().name == "DISCRETE"


def networks(agent: Agent) -> dict[str, torch.nn.Module]:
    return agent.impl.modules.get_torch_modules()


def optimisers(agent: Agent) -> dict[str, OptimizerWrapper]:
    return {name: part for name, part in vars(agent.impl.modules).items() if isinstance(part, OptimizerWrapper)}


def pack(agent: Agent, **facts: Any) -> Entry:
    tensors = {
        f"{name}/{key}": value for name, net in networks(agent).items() for key, value in net.state_dict().items()
    }
    for name, wrapper in optimisers(agent).items():
        for number, moments in wrapper.optim.state_dict()["state"].items():
            tensors |= {f"{name}/{number}/{key}": value for key, value in moments.items() if value is not None}
    # d3rlpy's own files lose the counter, which sends BEAR and PLAS back into their warm-ups.
    facts |= {"d3rlpy": blueprint_of(agent), "grad_step": agent.grad_step}
    arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
    digest = hashlib.sha256(json.dumps(facts["d3rlpy"], sort_keys=True).encode())
    for array in arrays.values():
        digest.update(array.tobytes())
    diverged = not all(np.isfinite(array).all() for array in arrays.values())
    return Entry(arrays, facts | {"sha256": digest.hexdigest(), "diverged": diverged})


def unpack(entry: Entry, seed: int = 0, gpu: bool = False) -> Agent:
    agent = create(entry.facts["d3rlpy"], seed, gpu)
    agent.set_grad_step(entry.facts["grad_step"])
    for name, net in networks(agent).items():
        net.load_state_dict({key: torch.tensor(entry.arrays[f"{name}/{key}"]) for key in net.state_dict()})
    for name, wrapper in optimisers(agent).items():
        saved = wrapper.optim.state_dict()
        for path, array in entry.arrays.items():
            if path.startswith(f"{name}/"):
                _, number, key = path.split("/")
                saved["state"].setdefault(int(number), {})[key] = torch.tensor(array.item() if key == "step" else array)
        wrapper.optim.load_state_dict(saved)
    return agent


def advance_schedules(agent: Agent) -> None:
    """Bring each learning rate to where its schedule had it."""
    for wrapper in optimisers(agent).values():
        taken = max((int(moments["step"]) for moments in wrapper.optim.state.values() if "step" in moments), default=0)
        with warnings.catch_warnings(action="ignore"):  # "the schedule is stepped before the optimiser"
            for _ in range(taken) if wrapper._lr_scheduler else ():
                wrapper._lr_scheduler.step()
