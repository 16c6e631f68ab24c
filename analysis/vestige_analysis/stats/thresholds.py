"""Where to cut a score, without the labels of the records that the cut is then scored on."""

import numpy as np

FOLDS = 5


def best_threshold(scores: np.ndarray, member: np.ndarray) -> float:
    """The cut with the best balanced accuracy on these labelled scores, midway between two of them."""
    levels, index = np.unique(scores.ravel(), return_inverse=True)
    gain = np.where(member, -1 / max(member.sum(), 1), 1 / max((~member).sum(), 1))  # from calling one a non-member
    best = int(np.cumsum(np.bincount(index, gain.ravel())).argmax())
    return float(levels[best : best + 2].mean())


def cross_fitted_calls(scores: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Call each fold of records with the threshold that is best on the other folds."""
    folds = np.random.default_rng(0).permutation(member.shape[1]) % FOLDS
    cuts = np.array([best_threshold(scores[:, folds != fold], member[:, folds != fold]) for fold in range(FOLDS)])
    return scores > cuts[folds]
