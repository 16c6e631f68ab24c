"""Trajectories as tensors in an agent's own scales, so that a batch is one gather and not a loop over rows."""

from collections.abc import Sequence

import numpy as np
import torch
from d3rlpy.torch_utility import TorchMiniBatch
from scipy.signal import lfilter

from vestige.agents.d3rlpy.algos import Algo
from vestige.records.trajectories import Trajectory


class Transitions:
    def __init__(self, agent: Algo, trajectories: Sequence[Trajectory]) -> None:
        self._device = agent.impl.device
        # Each trajectory gets T + 1 rows. As in d3rlpy, zeros follow a terminal step.
        starts = np.cumsum([0, *(len(one) + 1 for one in trajectories)])
        observations = np.zeros((starts[-1], *agent.observation_shape), np.float32)
        actions = np.zeros((starts[-1], trajectories[0].actions.shape[1]), np.float32)
        rewards, terminals = np.zeros((2, starts[-1], 1), np.float32)
        for start, one in zip(starts, trajectories, strict=False):
            seen, stop = one.observations[: one.transitions + (not one.terminated)], start + len(one)
            observations[start : start + len(seen)] = seen.reshape(-1, *agent.observation_shape)
            actions[start:stop], rewards[start:stop, 0], terminals[stop - 1] = one.actions, one.rewards, one.terminated
        self._rows = np.concatenate([starts[n] + np.arange(one.transitions) for n, one in enumerate(trajectories)])
        self._observations = self._scaled(observations, agent.observation_scaler)
        self._actions = self._scaled(actions, agent.action_scaler)
        self._rewards = self._scaled(rewards, agent.reward_scaler)
        self._terminals = self._scaled(terminals, None)
        self._batch_size = agent.batch_size
        to_go = np.zeros_like(rewards)
        for start, one in zip(starts, trajectories, strict=False) if agent.need_returns_to_go else ():
            backwards = self._rewards[start : start + len(one), 0].cpu().numpy()[::-1]
            to_go[start : start + len(one), 0] = lfilter([1], [1, -agent.gamma], backwards)[::-1]
        self._to_go = self._scaled(to_go, None)

    def __len__(self) -> int:
        return len(self._rows)

    def sample(self, rng: np.random.Generator) -> TorchMiniBatch:
        return self[rng.integers(len(self), size=self._batch_size)]

    def __getitem__(self, chosen: np.ndarray | slice) -> TorchMiniBatch:
        now = torch.as_tensor(self._rows[chosen], device=self._device)
        then, rewards = now + 1, self._rewards.index_select(0, now)
        return TorchMiniBatch(
            observations=self._observations.index_select(0, now),
            actions=self._actions.index_select(0, now),
            rewards=rewards,
            next_observations=self._observations.index_select(0, then),
            next_actions=self._actions.index_select(0, then),
            returns_to_go=self._to_go.index_select(0, now),
            terminals=self._terminals.index_select(0, now),
            intervals=torch.ones_like(rewards),
            device=self._device,
        )

    def _scaled(self, array: np.ndarray, scaler: Algo) -> torch.Tensor:
        tensor = torch.as_tensor(array, device=self._device)
        return scaler.transform(tensor) if scaler else tensor
