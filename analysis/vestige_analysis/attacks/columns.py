"""The signals that the calibrated and cross-fitted attacks weigh, by level of access. Each has a value per record."""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from vestige_analysis.signals import Access, Signals

Columns = dict[str, np.ndarray]
LOWER_FOR_MEMBERS = ("spread", "surprise", "entropy", "regret", "error", "td")
EITHER_WAY = ("length", "rarity", "novelty")


def sign_of(name: str) -> int:
    """Which way memorisation should move a signal."""
    return 0 if name.endswith(EITHER_WAY) else -1 if name.endswith(LOWER_FOR_MEMBERS) else 1


def behaviour(signals: Signals) -> Columns:
    returns = signals.returns
    columns = {
        "return": returns.mean(1),
        "rank": rankdata(returns).reshape(returns.shape).mean(1),
        "spread": np.log(returns.std(1) + 1e-3),
        "length": np.log(signals.lengths).mean(1),
        "rarity": signals.means(signals.rarity),
    }
    if signals.actions.ndim == 1:  # how seldom the agent takes each action in that view, as counted by the onlooker
        surprise = np.log(_occurrences(signals.views) / _occurrences(signals.views ^ signals.actions))
        columns["surprise"] = np.log(signals.means(surprise) + 1e-3)
    return columns


def with_policy(signals: Signals) -> Columns:
    exact = {f"policy.{name}": signal for name, signal in signals.policy.items()}
    return behaviour(signals) | {"log_prob": signals.means(signals.log_probs)} | exact


def with_critic(signals: Signals) -> Columns:
    errors = (signals.rewards_to_go - signals.values).astype(float) ** 2
    return with_policy(signals) | {
        "correlation": np.arctanh(0.999 * signals.correlations.mean(1)),
        "value": signals.means(signals.values),
        "error": np.log(signals.means(errors) + 1e-6),
        "rare_error": np.log(signals.means(errors * signals.rarity) / signals.means(signals.rarity) + 1e-6),
        **{f"critic.{name}": signal for name, signal in signals.critic.items()},
    }


def _occurrences(labels: np.ndarray) -> np.ndarray:
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts[index]


COLUMNS: dict[Access, Callable[[Signals], Columns]] = {
    "actions": behaviour,
    "probabilities": with_policy,
    "values": with_critic,
}
