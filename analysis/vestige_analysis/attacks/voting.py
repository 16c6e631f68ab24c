"""The CriticAttack paper's network, and its baseline after Yang et al. (2021).

Both train on the shadows' single rollouts. A record's score is its share of the votes.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from vestige_analysis.attacks.declaration import attack
from vestige_analysis.signals import Features, Scores, Shadow, Signals

STEPS = 48
MAX_EXAMPLES = 20_000
EPOCHS = 30


@attack(needs="values")
def critic_dnn(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: Generator) -> Scores:
    """CriticAttack: a network votes on each rollout's values and rewards-to-go."""
    return _vote(lambda signals: np.column_stack([signals.values, signals.rewards_to_go]), shadows, targets, rng)


@attack(needs="probabilities")
def yang(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: Generator) -> Scores:
    """Adapted from Yang et al. (2021): a network votes on each rollout's action distributions."""
    return _vote(lambda signals: signals.probabilities, shadows, targets, rng)


def last_steps(signals: Signals, per_step: np.ndarray) -> np.ndarray:
    """Each rollout's last steps as one row, zero-padded in front. The padding shows a short rollout's length."""
    steps = (signals.starts + signals.lengths.ravel())[:, None] + np.arange(-STEPS, 0)
    inside = steps >= signals.starts[:, None]
    return (per_step[steps * inside] * inside[..., None]).reshape(len(steps), -1).astype(np.float32)


def _vote(per_step: Features, shadows: Sequence[Shadow], targets: Sequence[Signals], rng: Generator) -> Scores:
    def rows(signals: Signals) -> np.ndarray:
        return last_steps(signals, per_step(signals))

    examples, labels = [], []
    for shadow in shadows:
        member = np.repeat(shadow.member, shadow.signals.lengths.shape[1])
        chosen = rng.permutation(len(member))[: max(2, MAX_EXAMPLES // len(shadows))]
        examples.append(rows(shadow.signals)[chosen])
        labels.append(member[chosen])
    x, y = np.concatenate(examples), np.concatenate(labels)
    scaler = StandardScaler().fit(x)
    network = MLPClassifier((64, 32), alpha=1e-2, max_iter=EPOCHS, random_state=int(rng.integers(2**32)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are limited on purpose
        network.fit(scaler.transform(x), y, sample_weight=compute_sample_weight("balanced", y))
    votes = [network.predict(scaler.transform(rows(target))).reshape(target.lengths.shape) for target in targets]
    return Scores(np.array([cast.mean(1) for cast in votes]), threshold=0.5)
