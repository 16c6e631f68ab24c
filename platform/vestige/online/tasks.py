"""A task: a Gymnasium environment as an agent sees it, and whether the simulator covers it."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minigrid import envs
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import ImgObsWrapper

from vestige.environments import DEFAULT_STEP_LIMIT, make_env, open_env
from vestige_analysis.errors import UserError

FAMILIES = {
    envs.MultiRoomEnv: "MultiRoom",
    envs.DoorKeyEnv: "DoorKey",
    envs.CrossingEnv: "LavaCrossing",
    envs.FourRoomsEnv: "FourRooms",
}
VIEW = 7


@dataclass(frozen=True)
class Task:
    spec: EnvSpec
    step_limit: int
    minigrid: bool
    family: str | None  # None takes the ordinary path, through Gymnasium
    observation_space: spaces.Box
    action_space: spaces.Discrete | spaces.Box

    def make(self) -> gym.Env:
        """The real environment, with this task's step limit and array observations."""
        env = make_env(self.spec, max_episode_steps=self.step_limit)
        if isinstance(env.unwrapped, MiniGridEnv):
            env.unwrapped.max_steps = self.step_limit  # MiniGrid's reward depends on it too
        return with_array_observations(env)


def open_task(name: str | EnvSpec, step_limit: int | None = None) -> Task:
    with open_env(name) as env:
        core, spec = env.unwrapped, env.spec
        assert spec is not None
        if not isinstance(env.action_space, spaces.Discrete | spaces.Box):
            raise UserError(f"task: {name} has {env.action_space} actions; PPO needs Discrete or Box")
        minigrid = isinstance(core, MiniGridEnv)
        if not minigrid and not env.observation_space.is_np_flattenable:
            raise UserError(f"task: the observations of {name} do not flatten to an array")
        family, registered_limit = None, spec.max_episode_steps
        if isinstance(core, MiniGridEnv):
            env.reset(seed=0)  # BabyAI levels set their step limit here
            registered_limit = core.max_steps
            if core.agent_view_size == VIEW and not core.see_through_walls and not spec.additional_wrappers:
                family = FAMILIES.get(type(core))
        observation_space = with_array_observations(env).observation_space
        assert isinstance(observation_space, spaces.Box)
        limit = step_limit or registered_limit or DEFAULT_STEP_LIMIT
        return Task(spec, limit, minigrid, family, observation_space, env.action_space)


def with_array_observations(env: gym.Env) -> gym.Env:
    if isinstance(env.unwrapped, MiniGridEnv):
        return ImgObsWrapper(env)
    flat: gym.Env = gym.wrappers.FlattenObservation(env)
    space = spaces.Box(-np.inf, np.inf, flat.observation_space.shape, np.float32)
    return gym.wrappers.TransformObservation(flat, lambda seen: np.asarray(seen, np.float32), space)
