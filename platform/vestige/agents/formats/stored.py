"""A PPO agent of a Vestige store: the folder agents/HASH."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from minigrid.wrappers import ImgObsWrapper

from vestige.agents.advantages import Estimator
from vestige.agents.outside import OutsideAgent
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.ppo.policies import Categorical
from vestige.agents.ppo.recipes import WEIGHTS, Recipe
from vestige.records.tasks import online_task, with_array_observations
from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import UserError


class Model:
    def __init__(self, module: ActorCritic) -> None:
        self._module = module

    def policy(self, seen: np.ndarray) -> Any:
        kind = self._module.policy
        outputs = self._module.forward_inference({"obs": torch.tensor(seen)})["action_dist_inputs"]
        if not isinstance(kind, Categorical):
            means, log_spreads = outputs.chunk(2, 1)
            return means, log_spreads.exp()
        odds = torch.zeros(len(seen), spaces.flatdim(self._module.action_space))
        odds[:, kind.allowed] = outputs.softmax(1)
        return odds

    def value(self, seen: np.ndarray) -> torch.Tensor:
        return self._module.compute_values({"obs": torch.tensor(seen)})


def read(folder: Path) -> OutsideAgent:
    folder = folder.resolve()
    if not (entry := Store(folder.parent).get(folder.name)) or not {"recipe", "task"} <= entry.facts.keys():
        raise UserError("it is damaged, or no PPO agent. For an offline agent, see `vestige verify`")
    facts = {key: entry.facts[key] for key in ("task", "step_limit", "recipe")}
    if ":" in facts["task"]:  # Gymnasium would import what the file names
        raise UserError("its task is no plain Gymnasium id")
    task, recipe = online_task(facts["task"], facts["step_limit"]), Recipe(**facts["recipe"])
    weights = {name: array for name, array in entry.arrays.items() if name.startswith(WEIGHTS)}
    module = ActorCritic.create(task, recipe)
    module.set_state({name.removeprefix(WEIGHTS): array for name, array in weights.items()})

    def export(place: Path) -> None:
        kept = {name: array * (not name.startswith(f"{WEIGHTS}critic.")) for name, array in weights.items()}
        Store(place.parent).put(place.name, Entry(kept, facts))

    agent = OutsideAgent("Vestige", Model(module), task.observation_space, task.action_space, export=export)
    agent.estimator, agent.step_limit = Estimator(recipe.gamma, recipe.bootstrap_timeouts), task.step_limit
    agent.wrapper = ImgObsWrapper if task.minigrid else with_array_observations
    agent.contents = ["the training seed and the learning curve"] * ("seed" in entry.facts)
    return agent
