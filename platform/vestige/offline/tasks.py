"""The real environment, in which behaviour policies collect and agents are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from vestige.environments import DEFAULT_STEP_LIMIT, make_env, open_env
from vestige.observations import joined
from vestige.offline.trajectories import Trajectory
from vestige_analysis.errors import UserError

Policy = Callable[[np.ndarray, list[int]], np.ndarray]  # the actions for these observations, in these episodes
AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Task:
    spec: EnvSpec
    step_limit: int
    observation_size: int
    action_space: spaces.Discrete | spaces.Box

    def make(self) -> gymnasium.Env:
        return make_env(self.spec, max_episode_steps=self.step_limit)

    def play(self, policy: Policy, seeds: Sequence[int]) -> list[Trajectory]:
        """An episode for each seed. They run side by side, so that the policy is asked in batches."""
        envs = [self.make() for _ in seeds[:AT_ONCE]]
        played = []
        for first in range(0, len(seeds), AT_ONCE):
            played += self._side_by_side(policy, envs, dict(enumerate(seeds[first : first + AT_ONCE], first)))
        for env in envs:
            env.close()
        return played

    def _side_by_side(self, policy: Policy, envs: list[gymnasium.Env], seeds: dict[int, int]) -> list[Trajectory]:
        running = dict(zip(seeds, envs, strict=False))
        seen = {number: [_row(env.reset(seed=seeds[number])[0])] for number, env in running.items()}
        steps: dict[int, list[tuple[np.ndarray, Any]]] = {number: [] for number in running}
        finished = {}
        while numbers := list(running):
            for number, action in zip(numbers, policy(np.array([seen[n][-1] for n in numbers]), numbers), strict=True):
                taken = np.asarray(action, self.action_space.dtype).reshape(self.action_space.shape or ())[()]
                observation, reward, terminated, truncated, _ = running[number].step(taken)
                seen[number].append(_row(observation))
                steps[number].append((np.ravel(action), reward))
                if terminated or truncated:
                    actions, rewards = (np.array(column, np.float32) for column in zip(*steps[number], strict=True))
                    finished[number] = Trajectory(np.array(seen[number]), actions, rewards, bool(terminated))
                    del running[number]
        return [finished[number] for number in seeds]


def open_task(name: str, step_limit: int | None = None) -> Task:
    with open_env(name) as env:
        actions = env.action_space
        if not (isinstance(actions, spaces.Discrete) or (isinstance(actions, spaces.Box) and actions.is_bounded())):
            raise UserError(f"task: {name} has {actions} actions; offline agents need Discrete or a bounded Box")
        assert env.spec
        limit = step_limit or env.spec.max_episode_steps or DEFAULT_STEP_LIMIT
        return Task(env.spec, limit, _row(env.reset(seed=0)[0]).size, actions)


def _row(observation: Any) -> np.ndarray:
    return joined(observation, steps=False).astype(np.float32).ravel()
