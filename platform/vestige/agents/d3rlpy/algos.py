"""Build a d3rlpy agent, and carry it whole through the store: weights, optimisers, scalers and step counter."""

import hashlib
import json
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from d3rlpy import algos
from d3rlpy.base import LearnableConfigWithShape
from d3rlpy.dataset import BasicTransitionPicker, Episode, MultiStepTransitionPicker
from d3rlpy.optimizers import OptimizerWrapper
from d3rlpy.preprocessing import StandardObservationScaler

from vestige.agents.d3rlpy import Blueprint
from vestige.records.observations import in_shape
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.store import Entry

Algo = Any  # one of d3rlpy's QLearningAlgoBase, whose members differ by algorithm
TARGET = "targ_"  # before the name of a target network


def config_class(name: str) -> Any:
    return next(kind for key, kind in vars(algos).items() if key.endswith("Config") and _type_of(kind) == name)


def _type_of(kind: Any) -> str | None:
    return kind.get_type() if "get_type" in vars(kind) else None


def create(blueprint: Blueprint, seed: int, gpu: bool = False) -> Algo:
    kind, params = config_class(blueprint["config"]["type"]), blueprint["config"]["params"]
    config = kind.deserialize_from_dict(kind().serialize_to_dict() | params)
    (torch if gpu else torch.default_generator).manual_seed(seed)  # in a driver, leave the caller's GPU seed alone
    agent: Algo = LearnableConfigWithShape(blueprint["observation_shape"], blueprint["action_size"], config).create(gpu)
    agent.n_steps = blueprint.get("n_steps", 1)  # d3rlpy keeps this with the dataset, and so in no agent's file
    return agent


def blueprint_of(agent: Algo) -> Blueprint:
    own = json.loads(LearnableConfigWithShape(agent.observation_shape, agent.action_size, agent.config).serialize())
    return own | ({"n_steps": agent.n_steps} if getattr(agent, "n_steps", 1) > 1 else {})


def fit_scalers(agent: Algo, trajectories: Sequence[Trajectory]) -> None:
    if isinstance(scaler := agent.observation_scaler, StandardObservationScaler) and not scaler.built:
        # d3rlpy's own fit visits each step twice in Python, which takes as long as a short unlearning.
        states = Trajectories(trajectories).steps("observations").reshape(-1, *agent.observation_shape)
        scaler.mean, scaler.std = states.mean(0, np.float64), states.std(0, np.float64)
    episodes = [Episode(*episode.for_d3rlpy(agent.observation_shape)) for episode in trajectories]
    picker = MultiStepTransitionPicker(agent.n_steps, agent.gamma) if agent.n_steps > 1 else BasicTransitionPicker()
    for scaler in agent.observation_scaler, agent.action_scaler, agent.reward_scaler:
        if scaler and not scaler.built:
            scaler.fit_with_transition_picker(episodes, picker)


def is_discrete(agent: Algo) -> bool:
    return agent.get_action_type().name == "DISCRETE"


def is_transformer(agent: Algo) -> bool:
    return isinstance(agent, algos.TransformerAlgoBase)


def has_critic(agent: Algo) -> bool:
    return hasattr(agent.impl, "compute_target") and not is_transformer(agent)


def finite(values: np.ndarray) -> np.ndarray:
    """A method may diverge. Its verdict says so, and the rest of the study goes on."""
    return np.nan_to_num(values, nan=0, posinf=0, neginf=0)


def each_part(function: Callable[[Any], Any], observations: Any) -> Any:
    return [*map(function, observations)] if isinstance(observations, list) else function(observations)


def scaled_states(agent: Algo, rows: np.ndarray) -> Any:
    """A log's rows as the agent's networks take them."""
    shaped = in_shape(np.require(rows, np.float32, "W"), agent.observation_shape)
    states = each_part(lambda part: torch.as_tensor(part, device=agent.impl.device), shaped)
    return agent.observation_scaler.transform(states) if agent.observation_scaler else states


@torch.no_grad()
def answer(agent: Algo, observations: np.ndarray, wanted: Collection[str]) -> dict[str, np.ndarray]:
    impl, states = agent.impl, scaled_states(agent, observations)
    impl.modules.set_eval()
    best = impl.inner_predict_best_action(states)
    found = {"actions": agent.action_scaler.reverse_transform(best) if agent.action_scaler else best}
    if "q" in wanted:
        found["q_values"] = impl._q_func_forwarder.compute_expected_q(states)
    if "value" in wanted:
        found["values"] = impl.inner_predict_value(states, best)
    return {name: finite(tensor.numpy()) for name, tensor in found.items()}


def networks(agent: Algo) -> dict[str, torch.nn.Module]:
    return agent.impl.modules.get_torch_modules()


def sync_targets(agent: Algo) -> None:
    for name, net in (nets := networks(agent)).items():
        if name.startswith(TARGET):
            net.load_state_dict(nets[name.removeprefix(TARGET)].state_dict())


def trained_networks(agent: Algo) -> torch.nn.Module:
    """Without the target networks."""
    return torch.nn.ModuleDict({name: net for name, net in networks(agent).items() if not name.startswith(TARGET)})


def optimisers(agent: Algo) -> dict[str, OptimizerWrapper]:
    return {name: part for name, part in vars(agent.impl.modules).items() if isinstance(part, OptimizerWrapper)}


def pack(agent: Algo, **facts: Any) -> Entry:
    tensors = {f"{name}/{key}": one for name, net in networks(agent).items() for key, one in net.state_dict().items()}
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


def unpack(entry: Entry, seed: int = 0, gpu: bool = False) -> Algo:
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


def schedule_steps(agent: Algo) -> dict[str, int]:
    return {name: own._lr_scheduler.last_epoch for name, own in optimisers(agent).items() if own._lr_scheduler}


def advance_schedules(agent: Algo, steps: Mapping[str, int]) -> None:
    """Bring each learning rate to where its schedule had it. Adam counts its own steps, but SGD does not."""
    for name, wrapper in optimisers(agent).items():
        counts = (int(moments["step"]) for moments in wrapper.optim.state.values() if "step" in moments)
        taken = max(counts, default=steps.get(name, 0))
        with warnings.catch_warnings(action="ignore"):  # "the schedule is stepped before the optimiser"
            for _ in range(taken) if wrapper._lr_scheduler else ():
                wrapper._lr_scheduler.step()
