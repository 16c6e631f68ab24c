"""TrajAuditor, from TrajDeleter (Gong et al.), and ORL-Auditor (Du et al.).

A trajectory is a member unless the suspect's values on it stand out from the shadows'.
An agent's values have the shape (draws, steps), with the trajectories end to end. Neither auditor sees a label.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

WINDOW = 128
TINY = 1e-12


class Audited(NamedTuple):
    """For each trajectory."""

    scores: np.ndarray  # higher for a likelier member
    member: np.ndarray


def trajauditor(own: np.ndarray, shadows: np.ndarray, lengths: np.ndarray, gamma: float, alpha: float) -> Audited:
    """`shadows` are fine-tuned copies of the original. Audited in the same way, they are rejected at the rate `alpha`.

    Distances are skewed, so it is their logarithms that are standardised.
    """
    each = by_trajectory(own[None], shadows, lengths)
    distances = np.log(np.array([_distances(summed(values, gamma)) for values in each]) + TINY)
    suspect, tuned = distances[:, 0], distances[:, 1:]
    null = [_standardised(tuned[:, number], np.delete(tuned, number, axis=1)) for number in range(len(shadows))]
    excess = _standardised(suspect, tuned)
    return Audited(-excess, excess <= np.quantile(null, 1 - alpha))


def orl_auditor(
    suspect: np.ndarray, references: np.ndarray, member: np.ndarray, lengths: np.ndarray, alpha: float
) -> Audited:
    """A trajectory's shadows are the references that trained on it."""
    each = zip(by_trajectory(suspect[None], references, lengths), member.T, strict=True)
    distances = [_distances(values[np.append(True, trained)]) for values, trained in each]
    scores = [np.log((own[1:].mean() + TINY) / (own[0] + TINY)) for own in distances]
    return Audited(np.array(scores), np.array([not is_outlier(own[0], own[1:], alpha) for own in distances]))


def wasserstein(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between collections of equal size, along the last axis."""
    return np.abs(np.sort(first) - np.sort(second)).mean(-1)


@cache
def grubbs_bound(count: int, alpha: float) -> float:
    """One-sided, for `count` values with the suspect among them."""
    squared = stats.t.isf(alpha / count, count - 2) ** 2
    return float((count - 1) / np.sqrt(count) * np.sqrt(squared / (count - 2 + squared)))


def is_outlier(suspect: float, shadows: np.ndarray, alpha: float) -> bool:
    """Being unusually close is no evidence, and neither is being equal to shadows that are all alike."""
    values = np.append(shadows, suspect)
    spread = values.std(ddof=1)
    return bool(spread > 0 and (suspect - values.mean()) / spread > grubbs_bound(len(values), alpha))


def by_trajectory(first: np.ndarray, others: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Both sets of values, one after the other along their first axis."""
    for stop, length in zip(lengths.cumsum(), lengths, strict=True):
        yield np.concatenate([first[..., stop - length : stop], others[..., stop - length : stop]], dtype=float)


def summed(values: np.ndarray, gamma: float) -> np.ndarray:
    """Within each window, the discounted sum of the values to come, as in the authors' code."""
    windows = np.split(values, range(WINDOW, values.shape[-1], WINDOW), axis=-1)
    return np.concatenate([signal.lfilter([1], [1, -gamma], one[..., ::-1])[..., ::-1] for one in windows], axis=-1)


def _distances(values: np.ndarray) -> np.ndarray:
    """Of each agent from the shadows' mean. The first is the suspect, and no shadow is compared with itself."""
    suspect, shadows = values[0], values[1:]
    others = (shadows.sum(0) - shadows) / (len(shadows) - 1)
    return np.append(wasserstein(suspect, shadows.mean(0)).mean(), wasserstein(shadows, others).mean(1))


def _standardised(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (own - others.mean(1)) / (others.std(1, ddof=1) + TINY)
