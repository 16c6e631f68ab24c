"""d3rlpy's agents of every algorithm, alone or as a sharded ensemble. No code runs from a .d3."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces

from vestige.agents.advantages import Estimator
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.ensemble import Ensemble, members
from vestige.agents.d3rlpy.saved import open_saved
from vestige.agents.d3rlpy.scalers import FITTED, scalers_in
from vestige.agents.d3rlpy.transformer import Transformer
from vestige.agents.frames import as_shape
from vestige.agents.model import Hints, Model, Outputs
from vestige.agents.onednn import LinearByOneDNN
from vestige.agents.outside import OutsideAgent
from vestige.records.logs.dataset import Dataset
from vestige.records.observations import in_shape, parts_of
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.store import Entry
from vestige_analysis.errors import UserError

ROLES = {"actions": "action", "values": "value", "q_values": "q"}


class QLearner(Model):
    """d3rlpy's name for all but its transformers, BC included."""

    deterministic = True

    def __init__(self, agents: Sequence[algos.Algo], never_taken: int = 0) -> None:
        self._ensemble, self.agents, self._first = Ensemble(agents), agents, agents[0]
        self._padding = (0, 0), (0, never_taken)

    def __call__(self, seen: Any, state: Any) -> Outputs:
        with LinearByOneDNN():
            return self._outputs(seen)

    def _outputs(self, seen: Any) -> Outputs:
        shape = self._first.observation_shape
        seen = (as_shape(seen, shape) if isinstance(shape[0], int) else seen).astype(np.float32)
        if len(self.agents) == 1 and self._first.config.get_type() == "discrete_bc":  # one pass gives both
            policy = np.pad(cast(np.ndarray, _chances(self._first, seen)), self._padding)
            return {"action": policy.argmax(1), "policy": policy}
        outputs: Outputs = {ROLES[name]: array for name, array in self._ensemble.answer(seen).items()}
        if not algos.is_discrete(self._first):
            if hasattr(self._first.impl.modules, "vae_decoder"):
                outputs["imitation"] = np.mean([_imitation(agent, seen) for agent in self.agents], 0)
            return outputs | ({"inputs": seen} if "value" in outputs else {})
        if "q" in outputs and self._padding[1][1]:  # it would never take those
            lowest = outputs["q"].min(1, keepdims=True)
            outputs["q"] = np.hstack([outputs["q"], (lowest - 1 - np.abs(lowest)).repeat(self._padding[1][1], 1)])
        chances = [odds for agent in self.agents if (odds := _chances(agent, seen)) is not None]
        return outputs | ({"policy": np.pad(np.mean(chances, 0), self._padding)} if chances else {})

    def network(self) -> torch.nn.Module:
        members = [*map(algos.trained_networks, self.agents)]
        return members[0] if len(members) == 1 else torch.nn.ModuleList(members)

    def with_gradients(self, seen: Any) -> Outputs:
        shape = self._first.observation_shape
        rows = (as_shape(seen, shape) if isinstance(shape[0], int) else seen).astype(np.float32)
        each = [_with_gradients(agent, rows) for agent in self.agents]
        found = {role: torch.stack([outputs[role] for outputs in each]).mean(0) for role in each[0]}
        for role in found.keys() & {"logits", "q"}:
            found[role] = torch.nn.functional.pad(found[role], self._padding[1], value=found[role].min().item() - 10)
        return found

    def action_value(self, inputs: Any, actions: np.ndarray) -> Any:
        inputs = in_shape(inputs, self._first.observation_shape)
        return np.mean([algos.finite(agent.predict_value(inputs, actions)) for agent in self.agents], 0)


def read(path: Path) -> OutsideAgent:
    try:
        saved = open_saved(path)
    except UserError as error:
        raise UserError(str(error).removeprefix(f"{path.absolute()}: ")) from None
    agent = of_model(*(one.agent for one in saved.members.values()))
    steps = saved.ensemble.get("steps") or saved.first.mark.get("train_steps") or saved.first.optimiser_steps
    agent.training, agent.mark = (saved.blueprint, steps), saved.mark
    return agent


def of_model(*agents: algos.Algo, never_taken: int = 0) -> OutsideAgent:
    """`never_taken` counts the discrete actions above its own."""
    first, size = agents[0], agents[0].action_size and agents[0].action_size + never_taken
    if not first.impl:
        raise UserError(
            "the d3rlpy agent must be built, which means that it has networks. Train it or load it before you pass it"
        )
    parts = parts_of(first.observation_shape)  # a log holds those of a tuple side by side
    sees = spaces.Box(-np.inf, np.inf, tuple(parts[0]) if len(parts) == 1 else (sum(map(math.prod, parts)),))
    does: spaces.Space = spaces.Discrete(size) if algos.is_discrete(first) else spaces.Box(-np.inf, np.inf, (size,))
    model = Transformer(*agents) if algos.is_transformer(first) else QLearner(agents, never_taken)
    agent = OutsideAgent("d3rlpy", model, sees, does, Estimator(first.gamma, bootstrap_timeouts=True))
    blueprint = algos.blueprint_of(first)
    if all(
        type(part).__module__.startswith("d3rlpy") for name, part in vars(first.config).items() if "factory" in name
    ):
        agent.training = blueprint, first.grad_step
    scalers = [one["params"] for kind in ("observation", "reward") for one in scalers_in(blueprint, f"{kind}_scaler")]
    if any(scaler.get(name) is not None for scaler in scalers for name in FITTED):
        agent.contents.append("in its scalers, the means and spreads or the extremes of the training data")
    return agent


def of_entry(entry: Entry, log: Trajectories, gamma: float | None = None, seed: int = 0) -> OutsideAgent:
    """A stored agent, ready to be asked about this log or one like it."""
    agent = with_all_actions(of_model(*(algos.unpack(member, seed) for member in members(entry))), log)
    return agent.fit_log(Dataset("log", [*log]), Hints(gamma=gamma, target_return=0))


def with_all_actions(agent: OutsideAgent, log: Sequence[Trajectory]) -> OutsideAgent:
    """An agent from DP-SGD may lack the rarest discrete actions of its log."""
    if not (isinstance(agent.model, QLearner) and isinstance(agent.action_space, spaces.Discrete)):
        return agent
    lacking = int(max(episode.actions.max() for episode in log)) + 1 - int(agent.action_space.n)
    if lacking <= 0:
        return agent
    return replace(of_model(*agent.model.agents, never_taken=lacking), training=agent.training, mark=agent.mark)


def _with_gradients(agent: algos.Algo, seen: np.ndarray) -> Outputs:
    impl, states, outputs = agent.impl, algos.scaled_states(agent, seen), Outputs()
    if algos.is_discrete(agent):
        if (network := getattr(impl.modules, "imitator", getattr(impl.modules, "policy", None))) is not None:
            outputs["logits"] = network(states).logits
        return outputs | ({"q": impl._q_func_forwarder.compute_expected_q(states)} if algos.has_critic(agent) else {})
    best = impl.inner_predict_best_action(states)
    outputs["action"] = agent.action_scaler.reverse_transform(best) if agent.action_scaler else best
    return outputs | ({"value": impl.inner_predict_value(states, best.detach())} if algos.has_critic(agent) else {})


def _imitation(agent: algos.Algo, seen: np.ndarray) -> np.ndarray:
    """BCQ, BEAR and PLAS have a model of the log's actions. This is its most typical one."""
    actions = agent.impl.modules.vae_decoder(
        algos.scaled_states(agent, seen), torch.zeros(len(seen), 2 * agent.action_size)
    )
    return algos.finite((agent.action_scaler.reverse_transform(actions) if agent.action_scaler else actions).numpy())


def _chances(agent: algos.Algo, seen: np.ndarray) -> np.ndarray | None:
    """DiscreteBC and DiscreteBCQ have an imitator, and DiscreteSAC a policy."""
    (modules := agent.impl.modules).set_eval()
    if (network := getattr(modules, "imitator", getattr(modules, "policy", None))) is None:
        return None
    return network(algos.scaled_states(agent, seen)).logits.nan_to_num(0, 0, 0).softmax(1).numpy()
