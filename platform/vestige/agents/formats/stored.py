"""A PPO agent of a Vestige store: the folder agents/HASH."""

from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from minigrid.wrappers import ImgObsWrapper

from vestige.agents.model import Model, Outputs
from vestige.agents.outside import OutsideAgent
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.ppo.policies import Categorical
from vestige.agents.ppo.recipes import WEIGHTS, Recipe
from vestige.records.tasks import online_task, with_array_observations
from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import UserError


class Stored(Model):
    def __init__(self, module: ActorCritic) -> None:
        self.module = module

    def __call__(self, seen: Any, state: Any) -> Outputs:
        kind, batch = self.module.policy, {"obs": torch.tensor(seen)}
        outputs, value = self.module.forward_inference(batch)["action_dist_inputs"], self.module.compute_values(batch)
        if not isinstance(kind, Categorical):
            return {"logits": outputs, "value": value}
        odds = torch.zeros(len(seen), spaces.flatdim(self.module.action_space))
        odds[:, kind.allowed] = outputs.softmax(1)
        return {"policy": odds, "value": value}


def read(folder: Path) -> OutsideAgent:
    folder = folder.resolve()
    if not (entry := Store(folder.parent).get(folder.name)) or not {"recipe", "task"} <= entry.facts.keys():
        raise UserError("it is damaged, or no PPO agent")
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

    agent = OutsideAgent("Vestige", Stored(module), task.observation_space, task.action_space, export=export)
    agent.estimator, agent.step_limit = recipe.returns, task.step_limit
    agent.wrapper = ImgObsWrapper if task.minigrid else with_array_observations
    agent.contents = ["the training seed and the learning curve"] * ("seed" in entry.facts)
    return agent
