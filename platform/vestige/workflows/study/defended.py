"""Fit a config to its defence. What the user set is refused if it conflicts, and what a preset set gives way."""

import json
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from vestige.defences import defence_for
from vestige.defences.settings import DefenceSettings
from vestige.records.tasks import Task
from vestige.runtime.settings import merged, validated
from vestige.training.ppo.loop import Demands, loop_of
from vestige.workflows.study.config import Config
from vestige_analysis.errors import UserError
from vestige_analysis.results import flattened

Notify = Callable[[str], object]
# Enough for an undefended agent under the default recipe to learn, with room to spare.
FRAMES = {"MultiRoom": 245_760, "DoorKey": 655_360, "LavaCrossing": 983_040, "FourRooms": 1_228_800}
NOISE_KEYS = ("epsilon", "max_auc", "sigma")
# No defence is judged by the attack that it was made for alone.
ALWAYS_RUN = ("calibrated", "calibrated-policy", "rmia", "yang", "calibrated-behaviour")


def defended(config: Config, task: Task, user: Mapping[str, Any], preset: Mapping[str, Any], notify: Notify) -> Config:
    given, named = set(flattened(user)), set(flattened(merged(preset, user)))
    own = own_keys(config.defense, defence_for(config.defense, config.parameters).defaults, given, notify)
    config = _changed(config, {f"defense.{key}": value for key, value in own.items()})
    defence = defence_for(config.defense, config.parameters)
    if config.defense.kind == "none":
        return config

    if defence.changes_training():
        # Replacing the agents that fail would hide the defence's cost.
        loop = loop_of(defence)
        usual = {"recipe.attempts": 1} | loop.prefers
        if task.family and config.recipe.base == "default":
            usual["recipe.max_frames"] = max(FRAMES[task.family], config.recipe.min_frames)
        config = _changed(config, {key: value for key, value in usual.items() if key not in named})
        fixed_frames = {"recipe.min_frames": (config.recipe.max_frames, loop.why_fixed_frames)}
        trainer = {} if loop.is_plain else {"recipe.trainer": ("fast", "it changes how PPO starts, samples or updates")}
        config = _meet(config, loop.demands() | fixed_frames | trainer, given, notify)

    if missing := [name for name in (*defence.counter_attacks, *ALWAYS_RUN) if name not in config.attacks]:
        notify(f"Against {config.defense.kind}, these attacks run too: {', '.join(missing)}")
    return _changed(config, {"attacks": config.attacks + missing})


def own_keys(settings: DefenceSettings, defaults: dict[str, Any], given: set[str], notify: Notify) -> dict[str, Any]:
    """The `defense` section, with the kind's defaults filled in and the keys of other kinds emptied."""
    section = settings.model_dump(exclude_none=True)
    name = section.pop("kind") + (f" with unit {defaults['unit']}" if "unit" in defaults else "")
    unused = {key: f"has no effect on defense.kind={name}" for key in section if key not in defaults}
    noise = [key for key in NOISE_KEYS if key in section and key not in unused]
    noise.sort(key=lambda key: f"defense.{key}" not in given)
    for key in noise[1:]:
        unused[key] = f"and defense.{noise[0]} each decide the noise, so only one may be set"
    for key, reason in unused.items():
        if f"defense.{key}" in given:
            raise UserError(f"defense.{key} {reason}")
        notify(f"Leaving out the preset's setting: defense.{key} {reason}")
        del section[key]
    return dict.fromkeys(unused) | defaults | (dict.fromkeys(NOISE_KEYS) if noise else {}) | section


def _meet(config: Config, demands: Demands, given: set[str], notify: Notify) -> Config:
    unmet = {key: demand for key, demand in demands.items() if reduce(getattr, key.split("."), config) != demand[0]}
    for key, (value, reason) in unmet.items():
        if key in given:
            raise UserError(f"{config.defense.kind} needs {key}={json.dumps(value)}: {reason}")
    for key, (value, reason) in unmet.items():
        notify(f"Setting {key}={json.dumps(value)}: {reason}")
    return _changed(config, {key: value for key, (value, _) in unmet.items()})


def _changed(config: Config, changes: Mapping[str, Any]) -> Config:
    return validated(Config, merged(config.model_dump(), changes))
