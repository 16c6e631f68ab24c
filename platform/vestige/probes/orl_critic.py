"""ORL-Auditor's own critic: the value of the logged behaviour, fitted on the audited dataset alone."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from vestige.agents.on_log import CHUNK, one_hot
from vestige.records.trajectories import Trajectories
from vestige.runtime.store import Entry

GAMMA, BATCH, LEARNING_RATE, HALVINGS = 0.99, 256, 1e-3, 4


class Critic(nn.Module):
    def __init__(self, inputs: int, hidden: list[int], choices: int) -> None:
        """`choices` is the number of discrete actions, or 0."""
        super().__init__()
        self.shape: dict[str, Any] = {"inputs": inputs, "hidden": hidden, "choices": choices}
        layers = [(nn.Linear(*sizes), nn.ReLU()) for sizes in itertools.pairwise([inputs, *hidden])]
        self.layers = nn.Sequential(*itertools.chain(*layers), nn.Linear(hidden[-1], 1))
        self.mean, self.scale = nn.Buffer(torch.zeros(inputs)), nn.Buffer(torch.ones(inputs))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        return self.layers((pairs - self.mean) / self.scale).ravel()


def fit(trajectories: Trajectories, hidden: list[int], choices: int, steps: int, seed: int) -> Iterator[Entry]:
    """By SARSA. Terminal steps count, no pair spans two episodes, and the target carries no gradient."""
    pairs = _pairs(trajectories.steps("observations"), trajectories.steps("actions"), choices)
    rewards = torch.tensor(trajectories.steps("rewards").ravel())
    rewards /= rewards.abs().max().clamp(min=1e-12)
    last, goes_on = trajectories.lengths.cumsum() - 1, torch.ones(len(pairs))
    goes_on[last] = 0
    rows = torch.tensor(np.delete(np.arange(len(pairs)), last[[not episode.terminated for episode in trajectories]]))
    torch.manual_seed(seed)
    critic = Critic(pairs.shape[1], hidden, choices)
    critic.mean[:], critic.scale[:] = pairs.mean(0), pairs.std(0) + 1e-3
    adam = torch.optim.AdamW(critic.parameters(), LEARNING_RATE, amsgrad=True, fused=True)
    for step in range(steps if len(rows) else 0):
        adam.param_groups[0]["lr"] = LEARNING_RATE / 2 ** (step * HALVINGS // steps)
        now = rows[torch.randint(len(rows), (BATCH,))]
        with torch.no_grad():
            target = rewards[now] + GAMMA * goes_on[now] * critic(pairs[(now + 1) % len(pairs)])
        adam.zero_grad()
        nn.functional.smooth_l1_loss(critic(pairs[now]), target).backward()
        adam.step()
    weights = {name: tensor.numpy() for name, tensor in critic.state_dict().items()}
    yield Entry(weights, {"shape": critic.shape, "saw": trajectories.ids})


@torch.no_grad()
def values(entry: Entry, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    critic = Critic(**entry.facts["shape"])
    critic.load_state_dict({name: torch.tensor(array) for name, array in entry.arrays.items()})
    return torch.cat([critic(chunk) for chunk in _pairs(states, actions, critic.shape["choices"]).split(CHUNK)]).numpy()


def _pairs(states: np.ndarray, actions: np.ndarray, choices: int) -> torch.Tensor:
    return torch.tensor(np.hstack([states, one_hot(actions, choices)]), dtype=torch.float32)
