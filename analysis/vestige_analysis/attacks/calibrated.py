"""The calibrated attack at each level of access: many signals per record, judged against that record's shadows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from vestige_analysis.attacks.columns import Columns, behaviour, with_critic, with_policy
from vestige_analysis.attacks.declaration import Attack, attack
from vestige_analysis.likelihood import likelihood_ratios
from vestige_analysis.signals import Scores, Shadow, Signals


@attack(needs="values")
def calibrated(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """A likelihood ratio for each record, over many signals of the critic and the policy."""
    return _compare(with_critic, shadows, targets)


@attack(needs="values")
def calibrated_out(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The same signals, held only against the shadows that never saw the record."""
    return _compare(with_critic, shadows, targets, out_only=True)


@partial(Attack, needs="values", repeats=True)
def repeat_query(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The calibrated attack, after asking for each value until an answer recurs."""
    return _compare(with_critic, shadows, targets)


@attack(needs="probabilities")
def calibrated_policy(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The calibrated attack without the critic."""
    return _compare(with_policy, shadows, targets)


@attack(needs="actions")
def calibrated_behaviour(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """The calibrated attack on what an onlooker sees: views, actions and rewards."""
    return _compare(behaviour, shadows, targets)


def _compare(
    columns: Callable[[Signals], Columns], shadows: Sequence[Shadow], targets: Sequence[Signals], out_only: bool = False
) -> Scores:
    return likelihood_ratios(
        np.array([np.column_stack([*columns(target).values()]) for target in targets]),
        np.array([np.column_stack([*columns(shadow.signals).values()]) for shadow in shadows]),
        np.array([shadow.member for shadow in shadows]),
        out_only,
    )
