"""An RLlib checkpoint of the new API stack: an algorithm's, or one module's. No Ray is started."""

import json
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from ray.rllib.core.rl_module import RLModule

from vestige.agents.advantages import Estimator
from vestige.agents.critic_defense import CriticDefense
from vestige.agents.formats.rllib_connectors import OWN_WRAPPER, pipeline_for
from vestige.agents.formats.rllib_modules import Connected, Direct
from vestige.agents.model import from_unit_box, squashed, weights_alone, zero_unused
from vestige.agents.outside import OutsideAgent
from vestige.records.observations import stacked
from vestige_analysis.errors import UserError

CONFIG, EXPORTED = "class_and_ctor_args.pkl", "vestige_export.json"
NO_CONFIG = (
    "This RLlib module lies outside its checkpoint, so nothing shows whether it trained behind connectors, such as a "
    "filter on its observations. Name the whole checkpoint, or pass --expected-return to show that it is fed rightly."
)


def read(folder: Path) -> OutsideAgent:
    folder = folder.resolve()
    if (folder / "policies").exists():
        raise UserError(f"it is from RLlib's old API stack: {OWN_WRAPPER}")
    modules = [one for one in folder.glob("learner_group/learner/rl_module/*") if one.is_dir()]
    if len(modules) > 1:
        raise UserError("it holds several policies: name the folder of one, under learner_group/learner/rl_module")
    checkpoint, config = _checkpoint(folder)
    if config.get("_module_to_env_connector"):
        raise UserError(
            f"it has a connector of its own from the module to the environment, which is not rebuilt: {OWN_WRAPPER}"
        )
    with warnings.catch_warnings(action="ignore"):
        module = RLModule.from_checkpoint(str(modules[0] if modules else folder))
    if isinstance(module, CriticDefense):  # whoever holds the checkpoint can switch the noise off
        module.r = 0
    model: Direct
    unchecked = None if config else NO_CONFIG
    normalises, sees = config.get("normalize_actions", True), module.observation_space
    if (
        config.get("_env_to_module_connector")
        or config.get("observation_filter", "NoFilter") != "NoFilter"
        or module.is_stateful()
    ):
        pipeline, unchecked = pipeline_for(checkpoint, config, module, (modules[0] if modules else folder).name)
        model, sees = Connected(module, normalises, pipeline), pipeline.input_observation_space
    else:
        model = Direct(module, normalises)

    def export(place: Path) -> None:
        zero_unused(module.parameters(), model(stacked([sees.sample()]), None))
        module.save_to_path(str(place.resolve()))
        if config:
            (place / EXPORTED).write_text(json.dumps({key: config[key] for key in ("gamma", "normalize_actions")}))

    estimator = Estimator(config.get("gamma", 0.99), bootstrap_timeouts=True, gae_lambda=config.get("lambda_", 0.95))
    agent = OutsideAgent("RLlib", model, sees, module.action_space, estimator, unchecked=unchecked)
    agent.export = None if isinstance(model, Connected) or model.deterministic else export
    agent.weights = weights_alone(module)
    if model.is_sac:
        agent.unscale = squashed if model.rescales else lambda actions, space: np.tanh(actions)
    elif model.rescales:
        agent.unscale = from_unit_box
    if modules and config["env_config"]:
        agent.contents.append("the environment's config, which may list the training records")
    return agent


def _checkpoint(folder: Path) -> tuple[Path, dict[str, Any]]:
    """The algorithm's folder and config. A module's folder has none, but it may still lie in its checkpoint."""
    if (folder / EXPORTED).exists():
        return folder, json.loads((folder / EXPORTED).read_bytes())
    for place in [folder, *folder.parents][:5]:
        if (place / "learner_group").is_dir() and (place / CONFIG).exists():  # the user has passed --trust-pickle
            return place, pickle.loads((place / CONFIG).read_bytes())["ctor_args_and_kwargs"][0][0]
    return folder, {}
