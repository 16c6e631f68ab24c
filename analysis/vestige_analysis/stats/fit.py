"""How closely an agent's actions follow a log's. Each array has a row for each step."""

import numpy as np
from scipy import stats

SLACK, LEAST_ERROR = 0.05, 0.01  # an action error may pass the usual one by this share, and then by this much


def follows(chosen: np.ndarray, logged: np.ndarray, discrete: bool) -> bool:
    """Whether its actions are clearly closer to the logged ones than to those of other steps."""
    shuffled = np.random.default_rng(0).permutation(logged)
    if discrete:
        gain = ((chosen.round() == logged).astype(float) - (chosen.round() == shuffled)).mean(1)
    else:
        gain = ((chosen - chosen.mean(0)) * (logged - shuffled) / (logged.var(0) + 1e-12)).mean(1)
    return bool(gain.mean() > 3 * stats.sem(gain))


def clearly_worse(errors: np.ndarray, usual: np.ndarray | float) -> bool:
    excess = errors - (1 + SLACK) * usual - LEAST_ERROR
    return bool(excess.mean() > 2 * stats.sem(excess))
