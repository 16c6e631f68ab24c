"""Trajectories in the form that an agent learns from, so that a batch is one gather and not a loop over rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from d3rlpy.dataset import BasicTrajectorySlicer, Episode, TrajectoryMiniBatch
from d3rlpy.torch_utility import TorchMiniBatch
from scipy.signal import lfilter

from vestige.agents.d3rlpy.algos import Algo, each_part, is_transformer, scaled_states
from vestige.records.trajectories import Trajectory
from vestige.runtime.tracing import each_time


def batches(agent: Algo, trajectories: Sequence[Trajectory]) -> Any:
    return (Stretches if is_transformer(agent) else Transitions)(agent, trajectories)


class Stretches:
    """A decision transformer learns from stretches of episodes."""

    def __init__(self, agent: Algo, trajectories: Sequence[Trajectory]) -> None:
        episodes = [Episode(*episode.for_d3rlpy(agent.observation_shape)) for episode in trajectories]
        self._ends = [(episode, end) for episode in episodes for end in range(episode.transition_count)]
        self._batch_size, self._context = agent.batch_size, agent.config.context_size

    def sample(self, rng: np.random.Generator) -> TrajectoryMiniBatch:
        chosen = rng.integers(len(self._ends), size=self._batch_size)
        stretches = [BasicTrajectorySlicer()(*self._ends[number], self._context) for number in chosen]
        return TrajectoryMiniBatch.from_partial_trajectories(stretches)


class Transitions:
    """Tensors in the agent's own scales. A transition spans the agent's `n_steps`, or what is left of its episode."""

    def __init__(self, agent: Algo, trajectories: Sequence[Trajectory]) -> None:
        self._device = agent.impl.device
        # Each trajectory gets T + 1 rows. As in d3rlpy, zeros follow a terminal step.
        starts = np.cumsum([0, *(len(episode) + 1 for episode in trajectories)])
        observations = np.zeros((starts[-1], trajectories[0].observations[0].size), np.float32)
        actions = np.zeros((starts[-1], trajectories[0].actions.shape[1]), np.float32)
        rewards, terminals = np.zeros((2, starts[-1], 1), np.float32)
        for start, one in zip(starts, trajectories, strict=False):
            seen, stop = one.observations[: one.transitions + (not one.terminated)], start + len(one)
            observations[start : start + len(seen)] = seen.reshape(len(seen), -1)
            actions[start:stop], rewards[start:stop, 0], terminals[stop] = one.actions, one.rewards, one.terminated
        lengths = [episode.transitions for episode in trajectories]
        self._rows = rows = np.concatenate([starts[n] + np.arange(length) for n, length in enumerate(lengths)])
        self._spans = np.minimum(getattr(agent, "n_steps", 1), np.repeat(starts[:-1] + lengths, lengths) - rows)
        summed = rewards.copy()
        for ahead in range(1, self._spans.max(initial=1)):
            summed[rows[self._spans > ahead]] += agent.gamma**ahead * rewards[rows[self._spans > ahead] + ahead]
        self._observations = scaled_states(agent, observations)
        self._actions = self._scaled(actions, agent.action_scaler)
        self._rewards = self._scaled(summed, agent.reward_scaler)
        self._terminals = self._scaled(terminals, None)
        self._batch_size = agent.batch_size
        to_go, single = np.zeros_like(rewards), self._scaled(rewards, agent.reward_scaler).cpu().numpy()
        for start, one in zip(starts, trajectories, strict=False) if agent.need_returns_to_go else ():
            backwards = single[start : start + len(one), 0][::-1]
            to_go[start : start + len(one), 0] = lfilter([1], [1, -agent.gamma], backwards)[::-1]
        self._to_go = self._scaled(to_go, None)

    def __len__(self) -> int:
        return len(self._rows)

    def sample(self, rng: np.random.Generator) -> TorchMiniBatch:
        return self._batch(*self._draw(rng))

    def pairs(self, rng: np.random.Generator) -> tuple[Any, torch.Tensor]:
        """A batch of observations and actions alone, which is all that a regression needs."""
        now, _ = self._draw(rng)
        return self._seen(now), self._actions.index_select(0, now)

    def __getitem__(self, chosen: np.ndarray | slice) -> TorchMiniBatch:
        return self._batch(
            *(torch.as_tensor(array[chosen], device=self._device) for array in (self._rows, self._spans))
        )

    def _draw(self, rng: np.random.Generator) -> torch.Tensor:
        """The rows of a batch, and below them their spans."""

        def fill(drawn: torch.Tensor) -> None:
            chosen = rng.integers(len(self._rows), size=self._batch_size)
            drawn.copy_(torch.from_numpy(np.array([self._rows[chosen], self._spans[chosen]])))

        drawn = torch.zeros(2, self._batch_size, dtype=torch.int64, device=self._device)
        each_time(fill, drawn, changing=[drawn])
        return drawn

    def _batch(self, now: torch.Tensor, spans: torch.Tensor) -> TorchMiniBatch:
        then = now + spans
        return TorchMiniBatch(
            observations=self._seen(now),
            actions=self._actions.index_select(0, now),
            rewards=self._rewards.index_select(0, now),
            next_observations=self._seen(then),
            next_actions=self._actions.index_select(0, then),
            returns_to_go=self._to_go.index_select(0, now),
            terminals=self._terminals.index_select(0, then),
            intervals=spans[:, None].float(),
            device=self._device,
        )

    def _seen(self, rows: torch.Tensor) -> Any:
        return each_part(lambda part: part.index_select(0, rows), self._observations)

    def _scaled(self, array: np.ndarray, scaler: Algo) -> torch.Tensor:
        tensor = torch.as_tensor(array, device=self._device)
        return scaler.transform(tensor) if scaler else tensor
