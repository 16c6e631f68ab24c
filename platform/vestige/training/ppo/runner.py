"""The EnvRunner: one round of experience on the member records, as columns ready for the learner."""

from collections import deque
from typing import Any

import numpy as np
import torch
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from vestige.agents.ppo.direct_network import DirectNetwork
from vestige.agents.ppo.module import VIEW_INDEX, ActorCritic
from vestige.records.environments import Environments, open_environments
from vestige.records.starts import Starts
from vestige.records.views import distinct

EPISODE_RETURNS = "episode_returns"


class ColumnRunner(EnvRunner, Checkpointable):
    played: np.ndarray  # for each row of the latest round, the number of its record

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.task, self.recipe = config.task, config.recipe
        self.act_with(ActorCritic.create(self.task, self.recipe))
        self.rng = np.random.default_rng([config.seed, 0])
        self._episode_returns: list[float] = []
        self._open(config.members, self.recipe.envs)
        self._begin(self.recipe.envs)

    def train_on(self, records: Starts) -> None:
        self._envs.close()
        self._open(records, self.recipe.envs)
        self._begin(self.recipe.envs)

    def act_with(self, module: ActorCritic) -> None:
        self.module, self._network = module, DirectNetwork(module)

    def sample(self, **kwargs: Any) -> dict[str, np.ndarray]:
        """Columns with one row per frame, except OBS: it holds the distinct views that VIEW_INDEX numbers."""
        return self._collect(self.recipe.frames_per_round // self.recipe.envs)

    def sample_afresh(self, chosen: np.ndarray, length: int) -> dict[str, np.ndarray]:
        """`length` rows on each chosen record in turn, from its start. Nothing of an earlier round carries over."""
        if len(chosen) > self._capacity:
            self._envs.close()
            self._open(self.records, min(2 * len(chosen), len(self.records)))
        self._begin(len(chosen), chosen)
        columns = self._collect(length)
        self._episode_returns += self._running_returns[self._reporting].tolist()  # cut short, with what they earned
        return columns

    def _open(self, records: Starts, capacity: int) -> None:
        self.records, self._capacity = records, capacity
        self._envs: Environments = open_environments(records, capacity, self.rng)

    def _begin(self, slots: int, assigned: np.ndarray | None = None) -> None:
        """Start an episode in every slot. Without an assigned record, each episode draws one."""
        self._slots, self._assigned = np.arange(slots), assigned
        self._history: deque[np.ndarray] = deque(maxlen=self.task.step_limit)  # of actions, for a checkpoint
        self._playing, self._ages = np.zeros((2, slots), int)
        self._observations, self._running_returns = self._reset(self._slots), np.zeros(slots)
        self._reporting = np.ones(slots, bool)

    def _collect(self, length: int) -> dict[str, np.ndarray]:
        recipe = self.recipe
        steps = [self._step() for _ in range(length)]
        self.played, seen, outputs, actions, reached, rewards, terminated, truncated = (
            np.stack(column, axis=1).reshape(-1, *column[0].shape[1:]) for column in zip(*steps, strict=True)
        )
        last = terminated | truncated
        last[length - 1 :: length] = True
        bootstrapped = last & recipe.returns.continues(terminated, truncated)

        views, index = distinct(np.concatenate([seen, reached[bootstrapped]]))
        released = self.config.defence.values(self._network.values(views)[index], self.rng)
        values, final_values = np.split(released, [len(seen)])
        next_values = np.where(last, 0, np.roll(values, -1))
        next_values[bootstrapped] = final_values
        advantage = recipe.returns.advantages(rewards, values, next_values, last).astype(np.float32)
        rewards_to_go = advantage + values
        if recipe.standardise_advantages:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_probs, _ = self.module.policy.log_prob_and_entropy(*map(torch.from_numpy, (outputs, actions)))
        return {
            Columns.OBS: views,
            VIEW_INDEX: index[: len(seen)],
            Columns.ACTIONS: actions,
            Columns.ACTION_LOGP: log_probs.numpy(),
            Columns.VF_PREDS: values,
            Columns.ADVANTAGES: advantage,
            Columns.VALUE_TARGETS: rewards_to_go,
        }

    def _step(self) -> tuple[np.ndarray, ...]:
        playing, seen, policy = self._playing.copy(), self._observations, self.module.policy
        outputs = self._network.actor_outputs(seen)
        actions = policy.sample(outputs, self.rng)
        self._history.append(policy.for_task(actions))
        self._ages += 1
        reached, rewards, terminated, truncated = self._envs.step(self._slots, self._history[-1])
        self._running_returns += rewards
        self._observations = reached.copy()
        ended = np.flatnonzero(terminated | truncated)
        if len(ended):
            self._episode_returns += self._running_returns[ended[self._reporting[ended]]].tolist()
            # In a stretch of fixed length only the first episode is a fair sample: short ones would count more often.
            self._reporting[ended] = self._assigned is None
            self._running_returns[ended] = 0
            self._observations[ended] = self._reset(ended)
        return playing, seen, outputs, actions, reached, rewards, terminated, truncated

    def _reset(self, slots: np.ndarray) -> np.ndarray:
        if self._assigned is None:
            chosen = self.rng.integers(len(self.records), size=len(slots))
        else:
            chosen = self._assigned[slots]
        self._playing[slots], self._ages[slots] = chosen, 0
        return self._envs.reset(slots, chosen)

    def episodes(self) -> dict[str, np.ndarray]:
        """The running episodes, as their records and actions: that way any environment can be restored."""
        history = np.array(list(self._history)[len(self._history) - self._ages.max() :])
        running = {"playing": self._playing, "ages": self._ages, "running_returns": self._running_returns}
        return {name: array.copy() for name, array in running.items()} | {"history": history}

    def replay(self, episodes: dict[str, np.ndarray]) -> None:
        running = (episodes[name].copy() for name in ("playing", "ages", "running_returns"))
        self._playing, self._ages, self._running_returns = running
        self._observations = self._envs.reset(self._slots, self._playing)
        self._history.extend(episodes["history"])
        for ago, actions in zip(range(len(self._history), 0, -1), self._history, strict=True):
            begun = np.flatnonzero(self._ages >= ago)
            self._observations[begun] = self._envs.step(begun, actions[begun])[0]

    def get_metrics(self) -> dict[str, list[float]]:
        """The returns of the episodes that ended since the last call."""
        returns, self._episode_returns = self._episode_returns, []
        return {EPISODE_RETURNS: returns}

    def get_spaces(self) -> dict[str, Any]:
        spaces = self.task.observation_space, self.task.action_space
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}  # the weights are the learner's to save

    def set_state(self, state: dict[str, Any]) -> None:
        if "rng" in state:
            self.rng.bit_generator.state = state["rng"]
        if COMPONENT_RL_MODULE in state:
            self.module.set_state(state[COMPONENT_RL_MODULE][DEFAULT_MODULE_ID])

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (), {"config": self.config}

    def assert_healthy(self) -> None:
        assert len(self._observations) == len(self._slots)

    def stop(self) -> None:
        self._envs.close()
