"""d3rlpy's agents of every algorithm, alone or as a sharded ensemble. No code runs from a .d3."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vestige.agents.advantages import Estimator
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.ensemble import Ensemble
from vestige.agents.d3rlpy.saved import open_any
from vestige.agents.d3rlpy.scalers import FITTED
from vestige.agents.d3rlpy.transformer import Transformer
from vestige.agents.frames import as_shape
from vestige.agents.model import Model, Outputs
from vestige.agents.outside import OutsideAgent
from vestige_analysis.errors import UserError

ROLES = {"actions": "action", "values": "value", "q_values": "q"}


class QLearner(Model):
    """d3rlpy's name for all but its transformers, BC included."""

    deterministic = True

    def __init__(self, agents: Sequence[algos.Algo]) -> None:
        self._ensemble, self._agents, self._first = Ensemble(agents), agents, agents[0]

    def __call__(self, seen: Any, state: Any) -> Outputs:
        seen = as_shape(seen, self._first.observation_shape).astype(np.float32)
        outputs: Outputs = {ROLES[name]: array for name, array in self._ensemble.answer(seen).items()}
        if not algos.is_discrete(self._first):
            return outputs | ({"inputs": seen} if "value" in outputs else {})
        chances = [odds for agent in self._agents if (odds := _chances(agent, seen)) is not None]
        return outputs | ({"policy": np.mean(chances, 0)} if chances else {})

    def action_value(self, inputs: Any, actions: np.ndarray) -> Any:
        return np.mean([agent.predict_value(inputs, actions) for agent in self._agents], 0)


def read(path: Path) -> OutsideAgent:
    try:
        saved = open_any(path)
    except UserError as error:
        raise UserError(str(error).removeprefix(f"{path.absolute()}: ")) from None
    agent = of_model(*(one.agent for one in saved.members.values()))
    steps = saved.ensemble.get("steps") or saved.first.mark.get("train_steps") or saved.first.optimiser_steps
    agent.training = saved.blueprint, steps
    return agent


def of_model(*agents: algos.Algo) -> OutsideAgent:
    first, size = agents[0], agents[0].action_size
    if not first.impl or not all(isinstance(one, int) for one in first.observation_shape):
        raise UserError("the d3rlpy agent must be built, and take arrays and not tuples")
    sees = spaces.Box(-np.inf, np.inf, tuple(first.observation_shape))
    does: spaces.Space = spaces.Discrete(size) if algos.is_discrete(first) else spaces.Box(-np.inf, np.inf, (size,))
    model = Transformer(first) if algos.is_transformer(first) else QLearner(agents)
    agent = OutsideAgent("d3rlpy", model, sees, does, Estimator(first.gamma, bootstrap_timeouts=True))
    blueprint = algos.blueprint_of(first)
    if all(
        type(part).__module__.startswith("d3rlpy") for name, part in vars(first.config).items() if "factory" in name
    ):
        agent.training = blueprint, first.grad_step
    scalers = [blueprint["config"]["params"][f"{kind}_scaler"]["params"] for kind in ("observation", "reward")]
    if any(scaler.get(name) is not None for scaler in scalers for name in FITTED):
        agent.contents.append("in its scalers, the means and spreads or the extremes of the training data")
    return agent


def _chances(agent: algos.Algo, seen: np.ndarray) -> np.ndarray | None:
    """DiscreteBC and DiscreteBCQ have an imitator, and DiscreteSAC a policy."""
    modules, states = agent.impl.modules, torch.tensor(seen)
    if (network := getattr(modules, "imitator", getattr(modules, "policy", None))) is None:
        return None
    return network(agent.observation_scaler.transform(states) if agent.observation_scaler else states).probs.numpy()
