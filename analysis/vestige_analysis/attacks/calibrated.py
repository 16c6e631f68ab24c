"""The calibrated attack at each level of access: many signals per record, judged against that record's shadows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.stats import rankdata

from vestige_analysis.attacks.declaration import Attack, attack
from vestige_analysis.likelihood import likelihood_ratios
from vestige_analysis.signals import Scores, Shadow, Signals

Columns = list[np.ndarray]


@attack(needs="values")
def calibrated(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """A likelihood ratio for each record, over many signals of the critic and the policy."""
    return _compare(_with_critic, shadows, targets)


@attack(needs="values")
def calibrated_out(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The same signals, held only against the shadows that never saw the record."""
    return _compare(_with_critic, shadows, targets, out_only=True)


@partial(Attack, needs="values", repeats=True)
def repeat_query(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The calibrated attack, after asking for each value until an answer recurs."""
    return _compare(_with_critic, shadows, targets)


@attack(needs="probabilities")
def calibrated_policy(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The calibrated attack without the critic."""
    return _compare(_with_policy, shadows, targets)


@attack(needs="actions")
def calibrated_behaviour(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The calibrated attack on what an onlooker sees: views, actions and rewards."""
    return _compare(_behaviour, shadows, targets)


def _compare(
    columns: Callable[[Signals], Columns], shadows: Sequence[Shadow], targets: Sequence[Signals], out_only: bool = False
) -> Scores:
    return likelihood_ratios(
        np.array([np.column_stack(columns(target)) for target in targets]),
        np.array([np.column_stack(columns(shadow.signals)) for shadow in shadows]),
        np.array([shadow.member for shadow in shadows]),
        out_only,
    )


def _behaviour(signals: Signals) -> Columns:
    returns = signals.returns
    columns = [
        returns.mean(1),
        rankdata(returns).reshape(returns.shape).mean(1),
        np.log(returns.std(1) + 1e-3),
        np.log(signals.lengths).mean(1),
        signals.means(signals.rarity),
    ]
    if signals.actions.ndim == 1:  # how seldom the agent takes each action in that view, as counted by the onlooker
        surprise = np.log(_occurrences(signals.views) / _occurrences(signals.views ^ signals.actions))
        columns.append(np.log(signals.means(surprise) + 1e-3))
    return columns


def _with_policy(signals: Signals) -> Columns:
    return [*_behaviour(signals), signals.means(signals.log_probs), *signals.policy.values()]


def _with_critic(signals: Signals) -> Columns:
    errors = (signals.rewards_to_go - signals.values).astype(float) ** 2
    return [
        *_with_policy(signals),
        np.arctanh(0.999 * signals.correlations.mean(1)),
        signals.means(signals.values),
        np.log(signals.means(errors) + 1e-6),
        np.log(signals.means(errors * signals.rarity) / signals.means(signals.rarity) + 1e-6),
        *signals.critic.values(),
    ]


def _occurrences(labels: np.ndarray) -> np.ndarray:
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts[index]
