"""The user's environment, as their agent sees it."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import FlattenObservation, OrderEnforcing, TimeLimit
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import ImgObsWrapper

from vestige import plugins
from vestige.environments import DEFAULT_STEP_LIMIT, make_env
from vestige.online.tasks import Task, open_task
from vestige_analysis.errors import UserError

SIMULATED_WRAPPERS = {OrderEnforcing, TimeLimit, ImgObsWrapper, FlattenObservation}


@dataclass(frozen=True)
class World:
    """A Gymnasium task whose records are seeds, or a factory whose records are files. The user's code is packed."""

    source: EnvSpec | bytes
    wrappers: tuple[bytes, ...]
    step_limit: int | None

    @property
    def takes_files(self) -> bool:
        return isinstance(self.source, bytes)

    def make(self, file: Path | None = None) -> gym.Env:
        try:
            if isinstance(self.source, bytes):
                env = self._code[self.source](str(file))
            else:
                env = make_env(self.source, max_episode_steps=self.step_limit)
            if not isinstance(env, gym.Env):
                raise UserError(f"the factory gave {type(env).__name__}, not a Gymnasium environment")
            if isinstance(env.unwrapped, MiniGridEnv):
                env.unwrapped.max_steps = self.step_limit or env.unwrapped.max_steps  # its reward depends on it
            elif self.step_limit or not (env.spec and env.spec.max_episode_steps):
                env = TimeLimit(env, self.step_limit or DEFAULT_STEP_LIMIT)
            for wrapper in self.wrappers:
                env = self._code[wrapper](env)
        except Exception as error:
            place = f" for {file}" if file else ""
            raise UserError(f"cannot make the environment{place}: {plugins.describe(error)}") from error
        if not isinstance(env.action_space, spaces.Discrete | spaces.Box):
            raise UserError(f"the environment has {env.action_space} actions; the audit needs Discrete or Box")
        return env

    def with_defaults(self, wrapper: Any, step_limit: int | None) -> "World":
        """What the agent's format implies, where the user said nothing."""
        wrappers = self.wrappers or ((pickle.dumps(wrapper),) if wrapper else ())
        return replace(self, wrappers=wrappers, step_limit=self.step_limit or step_limit)

    def simulated(self) -> Task | None:
        """The task, if the compiled simulator shows the agent just what this world does."""
        if isinstance(self.source, bytes):
            return None
        with self.make() as env:
            layers, layer = set[type](), env
            while isinstance(layer, gym.Wrapper):
                layers, layer = layers | {type(layer)}, layer.env
        if ImgObsWrapper not in layers or not layers <= SIMULATED_WRAPPERS:
            return None
        task = open_task(self.source, self.step_limit)
        return task if task.family else None

    @cached_property
    def _code(self) -> dict[bytes, Any]:
        """Packed by this run's driver, never read from a file."""
        return {code: pickle.loads(code) for code in (self.source, *self.wrappers) if isinstance(code, bytes)}

    def __reduce__(self) -> tuple[type, tuple]:
        return World, (self.source, self.wrappers, self.step_limit)


def open_world(name: str, wrappers: list[str], step_limit: int | None) -> World:
    packed, (module, _, attribute) = tuple(map(plugins.pack, wrappers)), name.rpartition(":")
    if module and attribute.isidentifier():
        return World(plugins.pack(name), packed, step_limit)
    if module:  # it registers the task
        plugins.load(f"{module}:__name__")
    try:
        return World(gym.spec(attribute), packed, step_limit)
    except gym.error.Error as error:
        raise UserError(f"--env {name}: {error}") from None
