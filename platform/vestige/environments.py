"""Make a Gymnasium environment, quietly."""

import logging
import warnings
from typing import Any

import gymnasium as gym
import mujoco
from gymnasium.envs.registration import EnvSpec

from vestige_analysis.errors import UserError

DEFAULT_STEP_LIMIT = 1000  # for a task that registers none: every rollout must end

if mujoco.get_mju_user_warning() is None:  # MuJoCo would write MUJOCO_LOG.TXT into the current folder
    mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)


def make_env(name: str | EnvSpec, **options: Any) -> gym.Env:
    with warnings.catch_warnings(action="ignore"):  # "a newer version of this environment exists"
        return gym.make(name, disable_env_checker=True, **options)


def open_env(name: str | EnvSpec) -> gym.Env:
    """From a name that the user gave."""
    try:
        return make_env(name)
    except (gym.error.Error, ImportError) as error:
        raise UserError(f"task: cannot make {name!r}: {error}") from None
