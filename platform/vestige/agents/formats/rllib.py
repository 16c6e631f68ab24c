"""An RLlib checkpoint of the new API stack: an algorithm's, or one module's. No Ray is started."""

import json
import pickle
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.rl_module import RLModule
from ray.rllib.core.rl_module.apis import ValueFunctionAPI

from vestige.agents.advantages import Estimator
from vestige.agents.outside import OutsideAgent, from_unit_box, zero_unused
from vestige_analysis.errors import UserError

OWN_WRAPPER = "wrap it as module:function"
CONFIG, EXPORTED = "class_and_ctor_args.pkl", "vestige_export.json"
PREPROCESSING = ("_env_to_module_connector", "_module_to_env_connector")
NO_CONFIG = (
    "This RLlib module lies outside its checkpoint, so nothing shows whether it trained behind connectors, such as a "
    "filter on its observations. Name the whole checkpoint, or pass --expected-return to show that it is fed rightly."
)


class Policy:
    def __init__(self, module: Any) -> None:
        self._module = module.eval()

    def policy(self, seen: Any) -> Any:
        outputs = self._module.forward_train(self._batch(seen))["action_dist_inputs"]
        if isinstance(self._module.action_space, spaces.Discrete):
            return outputs.softmax(1)
        means, log_spreads = outputs.chunk(2, 1)
        return means, log_spreads.exp()

    def _batch(self, seen: Any) -> dict[str, Any]:
        if isinstance(seen, dict):
            return {"obs": {key: torch.tensor(part) for key, part in seen.items()}}
        return {"obs": torch.tensor(seen, dtype=torch.float32)}


class Model(Policy):
    def value(self, seen: Any) -> torch.Tensor:
        return self._module.compute_values(self._batch(seen))


def read(folder: Path) -> OutsideAgent:
    folder = folder.resolve()
    if (folder / "policies").exists():
        raise UserError(f"it is from RLlib's old API stack: {OWN_WRAPPER}")
    modules, config = [one for one in folder.glob("learner_group/learner/rl_module/*") if one.is_dir()], _config(folder)
    if len(modules) > 1:
        raise UserError("it holds several policies: name the folder of one, under learner_group/learner/rl_module")
    if any(map(config.get, PREPROCESSING)) or config.get("observation_filter", "NoFilter") != "NoFilter":
        raise UserError(f"it has connectors of its own, without which it would be fed wrongly: {OWN_WRAPPER}")
    with warnings.catch_warnings(action="ignore"):
        module = RLModule.from_checkpoint(str(modules[0] if modules else folder))
    if module.is_stateful():
        raise UserError("it has a memory, and the audit asks about one observation at a time")
    critic = isinstance(module, ValueFunctionAPI) and not module.inference_only
    module.inference_only = False  # or it would refuse the one forward pass that keeps a gradient
    agent = (Model if critic else Policy)(module)

    def export(place: Path) -> None:
        zero_unused(module.parameters(), agent.policy(np.array([module.observation_space.sample()])))
        module.save_to_path(str(place.resolve()))
        if config:  # which has passed the checks above
            (place / EXPORTED).write_text(json.dumps({key: config[key] for key in ("gamma", "normalize_actions")}))

    found = OutsideAgent("RLlib", agent, module.observation_space, module.action_space, export=export)
    found.estimator = Estimator(config.get("gamma", 0.99), bootstrap_timeouts=True)
    found.unscale = _unsquashed if config.get("normalize_actions", True) else None
    if modules and config["env_config"]:
        found.contents.append("the environment's config, which may list the training records")
    return found if config else replace(found, unchecked=NO_CONFIG)


def _config(folder: Path) -> dict[str, Any]:
    """The algorithm's. A module's folder has none, but it may still lie in its checkpoint."""
    if (folder / EXPORTED).exists():
        return json.loads((folder / EXPORTED).read_bytes())
    for place in [folder, *folder.parents][:5]:
        if (place / "learner_group").is_dir() and (place / CONFIG).exists():  # the user has passed --trust-pickle
            return pickle.loads((place / CONFIG).read_bytes())["ctor_args_and_kwargs"][0][0]
    return {}


def _unsquashed(actions: np.ndarray, space: spaces.Box) -> np.ndarray:
    return from_unit_box(actions, space) if space.is_bounded() else actions
