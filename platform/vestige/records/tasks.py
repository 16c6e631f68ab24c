"""A task: a Gymnasium environment as an agent sees it, and whether the compiled simulator covers it."""

import hashlib
import logging
import pickle
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import FlattenObservation, OrderEnforcing, TimeLimit
from minigrid import envs
from minigrid.core.actions import Actions
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import ImgObsWrapper

from vestige.records.four_rooms import FixedFourRooms
from vestige.records.observations import joined
from vestige.records.seed_check import check_seeds
from vestige.runtime import plugins
from vestige_analysis.errors import UserError

FAMILIES = {
    envs.MultiRoomEnv: "MultiRoom",
    envs.DoorKeyEnv: "DoorKey",
    envs.CrossingEnv: "LavaCrossing",
    envs.FourRoomsEnv: "FourRooms",
    FixedFourRooms: "FourRooms",
}
WALKING = (Actions.left, Actions.right, Actions.forward)
USEFUL_ACTIONS: dict[str, tuple[int, ...]] = {"FourRooms": WALKING, "LavaCrossing": WALKING}
USEFUL_ACTIONS |= {"MultiRoom": (*WALKING, Actions.toggle), "DoorKey": (*WALKING, Actions.pickup, Actions.toggle)}
VIEW = 7  # the side of the square of cells that a MiniGrid agent sees
SIMULATED_WRAPPERS = {OrderEnforcing, TimeLimit, ImgObsWrapper, FlattenObservation}
OWN = "Own-v0"
DEFAULT_STEP_LIMIT = 1000  # for a task that registers none: every rollout must end

if mujoco.get_mju_user_warning() is None:  # MuJoCo would write MUJOCO_LOG.TXT into the current folder
    mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
gym.register("vestige/SecretPendulum-v0", "vestige.records.pendulum:SecretPendulum", -600, max_episode_steps=100)
# Two tasks of the CriticAttack authors' code.
gym.register("vestige/FourRooms-S13-v0", "vestige.records.four_rooms:FixedFourRooms")
TWO_LARGE_ROOMS = {"minNumRooms": 2, "maxNumRooms": 2, "maxRoomSize": 10, "max_steps": 2000}
gym.register("vestige/MultiRoom-N2-S10-v0", "minigrid.envs:MultiRoomEnv", kwargs=TWO_LARGE_ROOMS)
_unpacked = cache(pickle.loads)  # packed by this run's driver, never read from a file


@dataclass(frozen=True)
class Task:
    source: EnvSpec | bytes  # a registered task, or a user's packed function from a file to an environment
    imposed_limit: int | None
    wrappers: tuple[bytes, ...]
    # `open_task` reads the rest from an environment.
    step_limit: int = 0
    minigrid: bool = False
    family: str | None = None  # None takes the ordinary path, through Gymnasium
    observation_space: Any = None
    action_space: Any = None

    @property
    def spec(self) -> EnvSpec:
        assert isinstance(self.source, EnvSpec)
        return self.source

    @property
    def shows_cells(self) -> bool:
        """Whether the agent sees MiniGrid's codes of type, colour and state, and nothing else."""
        return bool(self.family) or (
            self.minigrid and {*map(_unpacked, self.wrappers)} <= {ImgObsWrapper, with_array_observations}
        )

    @property
    def is_plain(self) -> bool:
        """Whether its id and its step limit say all about it."""
        registered = isinstance(self.source, EnvSpec) and self.source.id != OWN
        return registered and {*map(_unpacked, self.wrappers)} <= {ImgObsWrapper, with_array_observations}

    @property
    def name(self) -> str:
        """In messages and store keys."""
        if self.is_plain:
            return self.spec.id
        source = self.source if isinstance(self.source, bytes) else repr(self.source).encode()
        return f"your task {hashlib.sha256(b''.join([source, *self.wrappers])).hexdigest()[:16]}"

    def make(self, file: Path | None = None) -> gym.Env:
        limit = self.imposed_limit
        try:
            env = _unpacked(self.source)(str(file)) if isinstance(self.source, bytes) else _quietly(self.source, limit)
            if not isinstance(env, gym.Env):
                raise UserError(f"the factory gave {type(env).__name__}, not a Gymnasium environment")
            if isinstance(env.unwrapped, MiniGridEnv):
                env.unwrapped.max_steps = limit or env.unwrapped.max_steps  # MiniGrid's reward depends on it too
            elif (limit and file) or not (env.spec and env.spec.max_episode_steps):
                env = TimeLimit(env, limit or DEFAULT_STEP_LIMIT)
            return reduce(lambda inner, wrapper: _unpacked(wrapper)(inner), self.wrappers, env)
        except Exception as error:
            place = f" for {file}" if file else ""
            raise UserError(f"cannot make the environment{place}: {plugins.describe(error)}") from error


def open_task(source: EnvSpec | bytes, limit: int | None, wrappers: Sequence[bytes], file: Path | None = None) -> Task:
    with (task := Task(source, limit, tuple(wrappers))).make(file) as env:
        if not isinstance(does := env.action_space, spaces.Discrete | spaces.MultiDiscrete | spaces.Box):
            raise UserError(f"the environment has {does} actions, and Vestige needs Discrete, MultiDiscrete or Box")
        if not isinstance(source, bytes):  # with a factory, the file is the record
            with (task := Task(source, limit, tuple(wrappers))).make(file) as another:
                check_seeds(env, another)
        core, own_limit = env.unwrapped, env.spec and env.spec.max_episode_steps
        if isinstance(core, MiniGridEnv):
            env.reset(seed=0)  # BabyAI levels set their step limit here
            task, own_limit = replace(task, minigrid=True, family=_family(source, env, core)), core.max_steps
        task = replace(task, observation_space=env.observation_space, action_space=env.action_space)
        return replace(task, step_limit=limit or own_limit or DEFAULT_STEP_LIMIT)


def own_task(code: bytes) -> EnvSpec:
    """For a user's packed class or function, which makes an environment whose records are seeds."""
    return EnvSpec(OWN, "vestige.records.tasks:make_own", kwargs={"code": code})


def task_source(name: str, parameters: plugins.Parameters) -> str | EnvSpec:
    """For a Gymnasium id, `module:Id` where the module registers it, or a user's class or function that makes one."""
    module, _, attribute = name.rpartition(":")
    if module:
        plugins.load(f"{module}:__name__")
    if attribute not in gym.registry and (attribute.isidentifier() if module else plugins.is_own("task", name)):
        plugin = plugins.Plugin.find("task", name, parameters)
        return own_task(
            pickle.dumps(partial(_made_by, plugin.code, plugin.arguments)) if plugin.arguments else plugin.code
        )
    if module and attribute in gym.registry and not PathFinder.find_spec(module.partition(".")[0]):
        return portable(Task(gym.spec(attribute), None, ())).spec  # it lies in the current folder
    return name


def _made_by(code: bytes, arguments: dict[str, Any]) -> gym.Env:
    return _unpacked(code)(**arguments)


def portable(task: Task) -> Task:
    """A task that the user has registered, with its code packed, so that the workers need no copy of their module."""
    if not isinstance(spec := task.source, EnvSpec) or spec.id == OWN:
        return task
    entry = (
        gym.envs.registration.load_env_creator(spec.entry_point)
        if isinstance(spec.entry_point, str)
        else spec.entry_point
    )
    if not (entry and plugins.is_users(entry)):
        return task
    own = own_task(plugins.pack_object(partial(entry, **spec.kwargs), f"{entry.__module__}:{spec.name}"))
    return replace(task, source=replace(spec, id=own.id, entry_point=own.entry_point, kwargs=own.kwargs))


def make_own(code: bytes) -> gym.Env:
    return _unpacked(code)()


def online_task(name: str | EnvSpec, step_limit: int | None = None) -> Task:
    """As Vestige's own PPO agents see it."""
    task = open_task(_registered(name), step_limit, [pickle.dumps(with_array_observations)])
    if isinstance(task.action_space, spaces.MultiDiscrete):
        raise UserError(f"task: it has {task.action_space} actions, and a study needs Discrete or Box")
    return replace(task, imposed_limit=task.step_limit)


def offline_task(name: str | EnvSpec, step_limit: int | None = None) -> Task:
    """As a log shows it. The step limit cuts episodes off, and changes no reward."""
    spec = _registered(name)
    limit = step_limit or spec.max_episode_steps or DEFAULT_STEP_LIMIT
    task = open_task(replace(spec, max_episode_steps=limit), None, [pickle.dumps(_as_rows)])
    if not isinstance(does := task.action_space, spaces.Discrete) and not (
        isinstance(does, spaces.Box) and does.is_bounded()
    ):
        raise UserError(f"task: {spec.id} has {does} actions; offline agents need Discrete or a bounded Box")
    return replace(task, step_limit=limit, family=None)


def with_array_observations(env: gym.Env) -> gym.Env:
    if isinstance(env.unwrapped, MiniGridEnv):
        return ImgObsWrapper(env)
    if not env.observation_space.is_np_flattenable:
        raise UserError(
            "its observations do not flatten to an array. Wrap the environment so that they hold only numbers"
        )
    return _as_rows(FlattenObservation(env))


def _as_rows(env: gym.Env) -> gym.Env:
    def row(observation: Any) -> np.ndarray:
        return joined(observation, steps=False).astype(np.float32).ravel()

    space = spaces.Box(-np.inf, np.inf, row(env.observation_space.sample()).shape, np.float32)
    return gym.wrappers.TransformObservation(env, row, space)


def _family(source: EnvSpec | bytes, env: gym.Env, core: MiniGridEnv) -> str | None:
    """Only if the simulator shows the agent just what this environment does."""
    layers = set[type]()
    while isinstance(env, gym.Wrapper):
        layers, env = layers | {type(env)}, env.env
    plain = isinstance(source, EnvSpec) and not source.additional_wrappers and not core.see_through_walls
    covered = plain and core.agent_view_size == VIEW and {ImgObsWrapper} <= layers <= SIMULATED_WRAPPERS
    return FAMILIES.get(type(core)) if covered else None


def _registered(name: str | EnvSpec) -> EnvSpec:
    try:
        with _quietly(name, None) as env:
            assert env.spec
            return env.spec
    except (gym.error.Error, ImportError) as error:
        raise UserError(f"task: cannot make {getattr(name, 'id', name)!r}: {error}") from None
    except Exception as error:
        raise UserError(f"task: the environment cannot be made: {plugins.describe(error)}") from None


def _quietly(name: str | EnvSpec, limit: int | None) -> gym.Env:
    with warnings.catch_warnings(action="ignore"):  # "a newer version of this environment exists"
        return gym.make(name, disable_env_checker=True, max_episode_steps=limit)
