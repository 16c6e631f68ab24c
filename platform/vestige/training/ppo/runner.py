"""The EnvRunner: one round of experience on the member records, as columns ready for the learner."""

from collections import deque
from typing import Any

import numpy as np
import torch
from numba import njit
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from vestige.agents.advantages import standardised
from vestige.agents.ppo.direct_network import DirectNetwork
from vestige.agents.ppo.module import VIEW_INDEX, ActorCritic
from vestige.records.environments import Environments, open_environments
from vestige.records.simulated_round import Round, play
from vestige.records.simulator import Simulator
from vestige.records.starts import Starts
from vestige.records.views import distinct

EPISODE_RETURNS = "episode_returns"


class ColumnRunner(EnvRunner, Checkpointable):
    played: np.ndarray  # for each row of the latest round, the number of its record

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.task, self.recipe = config.task, config.recipe
        self.act_with(ActorCritic.create(self.task, self.recipe))
        self.rng = np.random.default_rng([config.whole_seed, 0])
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
        self._playing, self._ages = self._draw_records(1)[:, 0].copy(), np.zeros(slots, int)
        self._observations, self._running_returns = self._envs.reset(self._slots, self._playing), np.zeros(slots)
        self._reporting = np.ones(slots, bool)

    def _draw_records(self, length: int) -> np.ndarray:
        """(slots, steps): the record that a slot goes on with if its episode ends at a step."""
        if self._assigned is None:
            return self.rng.integers(len(self.records), size=(len(self._slots), length))
        return np.repeat(self._assigned[:, None], length, axis=1)

    def _collect(self, length: int) -> dict[str, np.ndarray]:
        recipe, policy = self.recipe, self.module.policy
        chance = policy.noise(self.rng, len(self._slots), length), self._draw_records(length)
        if isinstance(self._envs, Simulator):
            steps, numbered = play(
                self._envs, self._playing, self._network.actor(), policy.for_task(np.arange(policy.outputs)), *chance
            )
        else:
            steps, numbered = self._play_in_step(*chance), None
        self._keep_count(steps)
        self.played, seen, actions, reached, rewards, terminated, truncated = (
            column.reshape(-1, *column.shape[2:]) for column in steps
        )
        last = terminated | truncated
        last[length - 1 :: length] = True
        bootstrapped = last & recipe.returns.continues(terminated, truncated)
        views, index = distinct(np.concatenate([seen, reached[bootstrapped]]))
        views = views if numbered is None else numbered[views]
        outputs, values = self._network.forward(self._network.encode(views))
        released, index = self.config.defence.values(values[index], self.rng), index[: len(seen)]
        values, final_values = released[: len(seen)], released[len(seen) :]
        next_values = np.where(last, 0, np.roll(values, -1))
        next_values[bootstrapped] = final_values
        advantage = recipe.returns.advantages(rewards, values, next_values, last).astype(np.float32)
        rewards_to_go = advantage + values
        if recipe.standardise_advantages:
            advantage = standardised(advantage)
        log_probs, _ = policy.log_prob_and_entropy(*map(torch.from_numpy, (outputs[index], actions)))
        return {
            Columns.OBS: views,
            VIEW_INDEX: index,
            Columns.ACTIONS: actions,
            Columns.ACTION_LOGP: log_probs.numpy(),
            Columns.VF_PREDS: values,
            Columns.ADVANTAGES: advantage,
            Columns.VALUE_TARGETS: rewards_to_go,
        }

    def _play_in_step(self, noise: np.ndarray, following: np.ndarray) -> Round:
        """What `play` does on the simulator, in any environment."""
        policy, actor, steps = self.module.policy, self._network.actor(), []
        for step in range(following.shape[1]):
            actions = policy.choose(actor(self._observations), noise[:, step])
            reached, rewards, terminated, truncated = self._envs.step(self._slots, policy.for_task(actions))
            steps.append((self._playing.copy(), self._observations, actions, reached, rewards, terminated, truncated))
            self._observations = reached.copy()
            if len(ended := np.flatnonzero(terminated | truncated)):
                self._playing[ended] = following[ended, step]
                self._observations[ended] = self._envs.reset(ended, self._playing[ended])
        return Round(*(np.stack(column, axis=1) for column in zip(*steps, strict=True)))

    def _keep_count(self, steps: Round) -> None:
        """Of the returns of the episodes that ended, and of how far the others have come."""
        self._history.extend(self.module.policy.for_task(steps.actions).swapaxes(0, 1))
        # In a stretch of fixed length only the first episode is a fair sample: short ones would count more often.
        running = self._running_returns, self._ages, self._reporting, self._assigned is None
        self._episode_returns += _returns(steps.rewards, steps.terminated | steps.truncated, *running).tolist()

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


@njit(cache=True)
def _returns(
    rewards: np.ndarray, ended: np.ndarray, earned: np.ndarray, ages: np.ndarray, reporting: np.ndarray, again: bool
) -> np.ndarray:
    """In the order in which the episodes ended. `earned`, `ages` and `reporting` are each slot's, and are updated."""
    returns, count = np.empty(rewards.size), 0
    for step in range(rewards.shape[1]):
        for slot in range(len(rewards)):
            earned[slot] += rewards[slot, step]
            ages[slot] += 1
            if ended[slot, step]:
                returns[count] = earned[slot]
                count += reporting[slot]
                earned[slot], ages[slot], reporting[slot] = 0, 0, again
    return returns[:count]
