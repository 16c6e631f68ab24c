"""TrajAuditor as its authors' code has it. It is told the labels, so it is a diagnostic and never evidence."""

import numpy as np
from scipy import stats

from vestige_analysis.attacks.fingerprints import by_trajectory, summed, wasserstein

SHADOWS, DRAWS, ALPHA = 5, 4, 1e-4
NOISE_MEAN, NOISE_SPREAD = -0.04, 0.08  # in the observations' own units


def released_trajauditor(
    by_original: np.ndarray,
    by_itself: np.ndarray,
    shadows: np.ndarray,
    retained: np.ndarray,
    lengths: np.ndarray,
    gamma: float,
) -> np.ndarray:
    """Which trajectories it takes for members.

    The suspect's values, one for each step, come from the original's critic on the `retained` trajectories, and from
    its own on the others. The shadows' are (shadows, draws, steps), and each draw counts as a sample.
    """
    own = np.where(np.repeat(retained, lengths), by_original, by_itself)
    samples, member = shadows.reshape(-1, len(own)), []
    for values in by_trajectory(own[None], samples, lengths):
        features = summed(values, gamma)
        suspect, *usual = wasserstein(features, features[1:].mean(0))
        member.append(abs(suspect - np.mean(usual)) <= released_bound(len(samples)) * np.std(usual))
    return np.array(member)


def released_bound(count: int) -> float:
    """It stands where Grubbs' bound should, and is 1.47 for 20 samples. Grubbs' is 3.54."""
    return float(stats.t.isf(ALPHA / (2 * count), count - 2) * np.sqrt((count - 1) / (count * (count - 2))))
