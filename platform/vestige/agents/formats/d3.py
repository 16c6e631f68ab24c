"""d3rlpy's agents of every algorithm, alone or as a sharded ensemble. No code runs from a .d3."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.advantages import Estimator
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.ensemble import Ensemble
from vestige.agents.d3rlpy.saved import open_saved
from vestige.agents.d3rlpy.scalers import FITTED, scalers_in
from vestige.agents.d3rlpy.transformer import Transformer
from vestige.agents.frames import as_shape
from vestige.agents.model import Hints, Model, Outputs
from vestige.agents.outside import OutsideAgent
from vestige.records.logs.dataset import Dataset
from vestige.records.observations import in_shape, parts_of
from vestige.records.trajectories import Trajectories
from vestige.runtime.store import Entry
from vestige_analysis.errors import UserError

ROLES = {"actions": "action", "values": "value", "q_values": "q"}


class QLearner(Model):
    """d3rlpy's name for all but its transformers, BC included."""

    deterministic = True

    def __init__(self, agents: Sequence[algos.Algo], never_taken: int = 0) -> None:
        self._ensemble, self._agents, self._first = Ensemble(agents), agents, agents[0]
        self._padding = (0, 0), (0, never_taken)

    def __call__(self, seen: Any, state: Any) -> Outputs:
        shape = self._first.observation_shape
        seen = (as_shape(seen, shape) if isinstance(shape[0], int) else seen).astype(np.float32)
        outputs: Outputs = {ROLES[name]: array for name, array in self._ensemble.answer(seen).items()}
        if not algos.is_discrete(self._first):
            return outputs | ({"inputs": seen} if "value" in outputs else {})
        chances = [odds for agent in self._agents if (odds := _chances(agent, seen)) is not None]
        return outputs | ({"policy": np.pad(np.mean(chances, 0), self._padding)} if chances else {})

    def action_value(self, inputs: Any, actions: np.ndarray) -> Any:
        inputs = in_shape(inputs, self._first.observation_shape)
        return np.mean([agent.predict_value(inputs, actions) for agent in self._agents], 0)


def read(path: Path) -> OutsideAgent:
    try:
        saved = open_saved(path)
    except UserError as error:
        raise UserError(str(error).removeprefix(f"{path.absolute()}: ")) from None
    if len(saved.members) > 1 and algos.is_transformer(saved.first.agent):
        raise UserError(
            "an ensemble of decision transformers is audited one shard at a time. Name one of its shard-N.d3 files"
        )
    agent = of_model(*(one.agent for one in saved.members.values()))
    steps = saved.ensemble.get("steps") or saved.first.mark.get("train_steps") or saved.first.optimiser_steps
    agent.training = saved.blueprint, steps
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
    model = Transformer(first) if algos.is_transformer(first) else QLearner(agents, never_taken)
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


def of_entry(entry: Entry, log: Trajectories, gamma: float | None = None) -> OutsideAgent:
    """A stored agent, ready to be asked about this log or one like it. One from DP-SGD may lack its rarest actions."""
    agent, highest = algos.unpack(entry), int(max(episode.actions.max() for episode in log))
    never_taken = max(0, highest + 1 - agent.action_size) if algos.is_discrete(agent) else 0
    ready = of_model(agent, never_taken=never_taken)
    return ready.fit_log(Dataset("log", [*log]), Hints(gamma=gamma, target_return=0))


def _chances(agent: algos.Algo, seen: np.ndarray) -> np.ndarray | None:
    """DiscreteBC and DiscreteBCQ have an imitator, and DiscreteSAC a policy."""
    modules = agent.impl.modules
    if (network := getattr(modules, "imitator", getattr(modules, "policy", None))) is None:
        return None
    return network(algos.scaled_states(agent, seen)).probs.numpy()
