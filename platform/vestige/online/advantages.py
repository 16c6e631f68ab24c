"""TD, N-step and GAE advantages. The learner and the probe share this one implementation."""

import numpy as np
from numba import njit

from vestige.online.recipes import Recipe


def advantages(
    recipe: Recipe, rewards: np.ndarray, values: np.ndarray, next_values: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """A_t for steps laid end to end, where `last` marks the final step of each stretch.

    Every estimator is a discounted sum of d_t = r_t + γ·V(s_{t+1}) − V(s_t). The reward-to-go is A_t + V(s_t).
    """
    decay, horizon = {
        "td": (0.0, 1),
        "n-step": (recipe.gamma, recipe.n_step),
        "gae": (recipe.gamma * recipe.gae_lambda, len(rewards)),
    }[recipe.estimator]
    errors = rewards + recipe.gamma * next_values.astype(np.float64) - values
    return _discounted_sums(errors, last, decay, horizon)


def continues(recipe: Recipe, terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray:
    """Where the next state's value counts. It is 0 past an episode's end."""
    return ~terminated if recipe.bootstrap_timeouts else ~(terminated | truncated)


@njit(cache=True)
def _discounted_sums(errors: np.ndarray, last: np.ndarray, decay: float, horizon: int) -> np.ndarray:
    sums = np.empty(len(errors))
    total, end, expired = 0.0, len(errors) - 1, decay**horizon
    for t in range(len(errors) - 1, -1, -1):
        if last[t]:
            total, end = 0.0, t
        total = errors[t] + decay * total
        if t + horizon <= end:
            total -= expired * errors[t + horizon]
        sums[t] = total
    return sums
