"""A network trained on the shadows' single rollouts. A record's score is its share of the votes."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from vestige_analysis.signals import Scores, Shadow, Signals

STEPS = 48
MAX_EXAMPLES = 20_000
EPOCHS = 30


def last_steps(signals: Signals, per_step: np.ndarray) -> np.ndarray:
    """Each rollout's last steps as one row, zero-padded in front. The padding shows a short rollout's length."""
    steps = (signals.starts + signals.lengths.ravel())[:, None] + np.arange(-STEPS, 0)
    inside = steps >= signals.starts[:, None]
    return (per_step[steps * inside] * inside[..., None]).reshape(len(steps), -1).astype(np.float32)


def vote(
    rows: Callable[[Signals], np.ndarray],
    shadows: Sequence[Shadow],
    targets: Sequence[Signals],
    rng: np.random.Generator,
) -> Scores:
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
