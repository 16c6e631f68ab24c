"""The return-based baseline of the CriticAttack paper's Table 2."""

from collections.abc import Sequence

import numpy as np

from vestige_analysis.attacks.declaration import attack
from vestige_analysis.attacks.likelihood import Moments, record_means
from vestige_analysis.signals import Scores, Shadow, Signals

RIDGE = 1e-6


@attack(needs="returns")
def pan(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """Adapted from Pan et al. (2019): a classifier for each record, on the mean and variance of the returns.

    It is a linear discriminant between the shadows that trained on the record and those that did not.
    """
    seen = np.array([_features(shadow.signals) for shadow in shadows])
    member = np.array([shadow.member for shadow in shadows])
    in_mean, out_mean = record_means(Moments.of(seen, member), Moments.of(seen, ~member))
    residuals = (seen - np.where(member[..., None], in_mean, out_mean)).reshape(-1, 2)
    weights = (in_mean - out_mean) @ np.linalg.inv(np.cov(residuals.T) + RIDGE * np.eye(2))
    centred = np.array([_features(target) for target in targets]) - (in_mean + out_mean) / 2
    return Scores((centred * weights).sum(2), threshold=0)


def _features(signals: Signals) -> np.ndarray:
    return np.column_stack([signals.returns.mean(1), signals.returns.var(1)])
