"""What endless rollouts on one map would give, worked out exactly on its state graph."""

import numpy as np
from numba import njit

from vestige.records.state_graph import LOST, WON


@njit(cache=True)
def presence(successors: np.ndarray, probabilities: np.ndarray, steps: int) -> np.ndarray:
    """(steps, states): the chance that the episode is still going at a step, and is in that state."""
    chance = np.zeros((steps, len(successors)))
    chance[0, 0] = 1
    for step in range(steps - 1):
        for state in np.flatnonzero(chance[step] > 1e-12):
            for action, successor in enumerate(successors[state]):
                if successor >= 0:
                    chance[step + 1, successor] += chance[step, state] * probabilities[state, action]
    return chance


@njit(cache=True)
def expected_advantages(
    successors: np.ndarray,
    probabilities: np.ndarray,
    chance: np.ndarray,
    values: np.ndarray,
    prizes: np.ndarray,
    gamma: float,
    gae_lambda: float,
    bootstrap_timeouts: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Each action's GAE advantage, and its squared TD error, summed over the expected visits to each state.

    `prizes` holds the reward for reaching the goal at each step. With values of 0 and λ = 1, an advantage is the
    true discounted return.
    """
    sums, squares = np.zeros(successors.shape), np.zeros(successors.shape)
    later = np.zeros(len(successors))
    for step in range(len(chance) - 1, -1, -1):
        discount = gamma if bootstrap_timeouts or step < len(chance) - 1 else 0.0
        now = np.zeros(len(successors))
        for state in np.flatnonzero(chance[step] > 1e-12):
            for action, successor in enumerate(successors[state]):
                error, onward = -values[state], 0.0
                if successor == WON:
                    error += prizes[step]
                elif successor != LOST:
                    error += discount * values[successor]
                    onward = gamma * gae_lambda * later[successor]
                now[state] += probabilities[state, action] * (error + onward)
                sums[state, action] += chance[step, state] * (error + onward)
                squares[state, action] += chance[step, state] * error**2
        later = now
    return sums, squares
