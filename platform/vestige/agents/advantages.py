"""TD, N-step and GAE advantages. The learner and every probe share this one implementation."""

from typing import Literal, NamedTuple

import numpy as np
from numba import njit

Kind = Literal["td", "n-step", "gae"]


class Estimator(NamedTuple):
    """What an agent's critic was trained to predict."""

    gamma: float = 0.99
    bootstrap_timeouts: bool = False  # a time-out is a pause, not an end
    kind: str = "gae"
    gae_lambda: float = 0.95
    n_step: int = 1

    def advantages(self, rewards: np.ndarray, values: np.ndarray, after: np.ndarray, last: np.ndarray) -> np.ndarray:
        """A_t for steps laid end to end. `after` holds the next values, and `last` marks the end of each stretch.

        Every estimator is a discounted sum of d_t = r_t + γ·V(s_{t+1}) − V(s_t). The reward-to-go is A_t + V(s_t).
        """
        gae = self.gamma * self.gae_lambda, len(rewards)
        sums = {"td": (0.0, 1), "n-step": (self.gamma, self.n_step), "gae": gae}  # each a decay and a horizon
        return _discounted_sums(rewards + self.gamma * after.astype(np.float64) - values, last, *sums[self.kind])

    def continues(self, terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray:
        """Where the next state's value counts. It is 0 past an episode's end."""
        return ~terminated if self.bootstrap_timeouts else ~(terminated | truncated)


def standardised(advantages: np.ndarray) -> np.ndarray:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8)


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
