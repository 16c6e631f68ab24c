"""CriticAttack with a neural network that votes on each rollout."""

from collections.abc import Sequence

import numpy as np

from vestige_analysis.attacks.voting import last_steps, vote
from vestige_analysis.signals import Scores, Shadow, Signals


def critic_dnn(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """CriticAttack: a network votes on each rollout's values and rewards-to-go."""
    return vote(
        lambda signals: last_steps(signals, np.column_stack([signals.values, signals.rewards_to_go])),
        shadows,
        targets,
        rng,
    )
