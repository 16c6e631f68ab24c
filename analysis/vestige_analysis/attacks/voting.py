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

CRITIC_STEPS, POLICY_STEPS = 64, 48
MAX_EXAMPLES = 20_000
EPOCHS = 30


@attack(needs="values")
def critic_dnn(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: Generator) -> Scores:
    """CriticAttack: a network votes on each rollout's values and rewards-to-go."""
    return _vote(critic_rows, shadows, targets, rng)


@attack(needs="probabilities")
def yang(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: Generator) -> Scores:
    """Adapted from Yang et al. (2021): a network votes on each rollout's action distributions."""
    return _vote(policy_rows, shadows, targets, rng)


def critic_rows(signals: Signals) -> np.ndarray:
    """Each series as it is, and rescaled to run from 0 to 1 within its rollout, as the authors' code has it."""
    series, inside = last_steps(signals, np.column_stack([signals.values, signals.rewards_to_go]), CRITIC_STEPS)
    lowest = series.min(1, keepdims=True, where=inside, initial=np.inf)
    highest = series.max(1, keepdims=True, where=inside, initial=-np.inf)
    rescaled = inside * (series - lowest) / (highest - lowest + 1e-9)
    return np.concatenate([series, rescaled], axis=2).reshape(len(series), -1)


def policy_rows(signals: Signals) -> np.ndarray:
    return last_steps(signals, signals.probabilities, POLICY_STEPS)[0].reshape(signals.lengths.size, -1)


def last_steps(signals: Signals, per_step: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(rollouts, count, columns), zero-padded in front, and where it is no padding. That shows a rollout's length."""
    steps = (signals.starts + signals.lengths.ravel())[:, None] + np.arange(-count, 0)
    inside = steps >= signals.starts[:, None]
    return (per_step[steps * inside] * inside[..., None]).astype(np.float32), inside[..., None]


def _vote(rows: Features, shadows: Sequence[Shadow], targets: Sequence[Signals], rng: Generator) -> Scores:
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
