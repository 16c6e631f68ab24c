"""A PPO agent of a Vestige store: the folder agents/HASH."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from gymnasium import spaces
from minigrid.wrappers import ImgObsWrapper

from vestige.agents.model import Model, Outputs
from vestige.agents.outside import OutsideAgent
from vestige.agents.ppo.policies import Categorical
from vestige.agents.ppo.recipes import NETWORKS, WEIGHTS, Recipe
from vestige.records.tasks import Task, online_task, with_array_observations
from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import UserError

if TYPE_CHECKING:  # the audit of a log must not wait for RLlib
    from vestige.agents.ppo.module import ActorCritic

FORMAT, KEPT = "Vestige", ("task", "step_limit", "recipe", "defense")


class Stored(Model):
    def __init__(self, module: "ActorCritic", with_critic: bool = True) -> None:
        self.module, self.with_critic = module, with_critic

    def network(self) -> torch.nn.Module:
        if self.with_critic:
            return self.module
        return torch.nn.ModuleDict({name: part for name, part in self.module.named_children() if name != "critic"})

    def __call__(self, seen: Any, state: Any) -> Outputs:
        from vestige.agents.ppo.module import BothHeads

        kind, (outputs, values) = self.module.policy, BothHeads(self.module)(torch.tensor(seen))
        value = {"value": values} if self.with_critic else {}
        if not isinstance(kind, Categorical):
            return {"logits": outputs} | value
        odds = torch.zeros(len(seen), spaces.flatdim(self.module.action_space))
        odds[:, kind.allowed] = outputs.softmax(1)
        return {"policy": odds} | value


def read(folder: Path, trusted: bool = False) -> OutsideAgent:
    entry = read_entry(folder)
    if (network := entry.facts["recipe"].get("network", "mlp")) not in NETWORKS and not trusted:
        raise UserError(
            f"its network is {network}, and opening it runs that code. If you trust it, pass --trust-pickle"
        )
    return on_task(entry, online_task(entry.facts["task"], entry.facts["step_limit"]))


def on_task(entry: Entry, task: Task, recipe: Recipe | None = None) -> OutsideAgent:
    critic = [array for name, array in weights_of(entry).items() if name.startswith(f"{WEIGHTS}critic.")]
    agent = of_entry(entry, task, any(array.any() for array in critic), recipe)  # a policy alone has zeros there
    agent.export, agent.step_limit = partial(write_policy, entry), task.step_limit
    agent.wrapper = ImgObsWrapper if task.minigrid else with_array_observations
    agent.contents = ["the training seed, the learning curve and the members' hashes"] if "seed" in entry.facts else []
    return agent


def read_entry(folder: Path) -> Entry:
    folder = folder.resolve()
    if not (entry := Store(folder.parent).get(folder.name)) or not {"recipe", "task"} <= entry.facts.keys():
        raise UserError(
            "it is damaged, or is not one of Vestige's PPO agents. A run's private/results.json lists those "
            "under `stored`"
        )
    if ":" in entry.facts["task"]:  # Gymnasium would import what the file names
        raise UserError(
            "it trained on a task that has no plain Gymnasium id, so the task cannot be rebuilt from the stored agent"
        )
    return entry


def module_of(entry: Entry, task: Task, recipe: Recipe | None = None) -> "ActorCritic":
    from vestige.agents.ppo.module import ActorCritic

    module = ActorCritic.create(task, recipe or Recipe.of_identity(entry.facts["recipe"]))
    module.set_state({name.removeprefix(WEIGHTS): array for name, array in weights_of(entry).items()})
    return module


def of_entry(entry: Entry, task: Task, with_critic: bool = True, recipe: Recipe | None = None) -> OutsideAgent:
    model = Stored(module := module_of(entry, task, recipe), with_critic)
    estimator = module.model_config["recipe"].returns
    return OutsideAgent(FORMAT, model, task.observation_space, task.action_space, estimator)


def write_policy(entry: Entry, place: Path) -> None:
    """Without the critic, the seed and the learning curve."""
    kept = {name: array * (not name.startswith(f"{WEIGHTS}critic.")) for name, array in weights_of(entry).items()}
    Store(place.parent).put(place.name, Entry(kept, {key: entry.facts[key] for key in KEPT if key in entry.facts}))


def weights_of(entry: Entry) -> dict[str, Any]:
    return {name: array for name, array in dict(entry.arrays).items() if name.startswith(WEIGHTS)}
