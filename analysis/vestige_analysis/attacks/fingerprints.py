"""TrajAuditor, from TrajDeleter (Gong et al.), and ORL-Auditor (Du et al.).

A trajectory is a member unless the suspect's values on it stand out from the shadows'.
An agent's values have the shape (draws, steps), with the trajectories end to end. Neither auditor sees a label.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import signal, stats

WINDOW = 128


def trajauditor(own: np.ndarray, shadows: np.ndarray, lengths: np.ndarray, gamma: float, alpha: float) -> np.ndarray:
    """`shadows` are fine-tuned copies of the original."""
    return np.array([_fits(_summed(values, gamma), alpha) for values in _by_trajectory(own, shadows, lengths)])


def orl_auditor(
    suspect: np.ndarray, references: np.ndarray, member: np.ndarray, lengths: np.ndarray, alpha: float
) -> np.ndarray:
    """A trajectory's shadows are the references that trained on it."""
    each = zip(_by_trajectory(suspect, references, lengths), member.T, strict=True)
    return np.array([_fits(values[np.append(True, trained)], alpha) for values, trained in each])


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


def _fits(values: np.ndarray, alpha: float) -> bool:
    """The first agent is the suspect. Agents are the samples, not draws; and no shadow is compared with itself."""
    suspect, shadows = values[0], values[1:]
    others = (shadows.sum(0) - shadows) / (len(shadows) - 1)
    return not is_outlier(wasserstein(suspect, shadows.mean(0)).mean(), wasserstein(shadows, others).mean(1), alpha)


def _by_trajectory(suspect: np.ndarray, shadows: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    for stop, length in zip(lengths.cumsum(), lengths, strict=True):
        yield np.concatenate([suspect[None, :, stop - length : stop], shadows[..., stop - length : stop]], dtype=float)


def _summed(values: np.ndarray, gamma: float) -> np.ndarray:
    """Within each window, the discounted sum of the values to come, as in the authors' code."""
    windows = np.split(values, range(WINDOW, values.shape[-1], WINDOW), axis=-1)
    return np.concatenate([signal.lfilter([1], [1, -gamma], one[..., ::-1])[..., ::-1] for one in windows], axis=-1)
