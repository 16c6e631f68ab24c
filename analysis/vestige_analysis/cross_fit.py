"""Weigh many signals into one score without shadows, and without any record's own label.

Each fold is scored with weights from the folds before it, and the first with the signs that memorisation should give.
Ordinary cross-fitting also lets later folds train the earlier ones' weights. Their errors then reinforce each other,
and the AUC varies more under no leak than its interval allows.
"""

import numpy as np
from scipy import stats

FOLDS = 6
PRIOR_SHIFT, PRIOR_RECORDS = 0.4, 10  # in standard deviations, and worth so many members
RIDGE = 0.3


def cross_fitted(signals: np.ndarray, signs: np.ndarray, member: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A linear discriminant on `signals`, (records, signals). Scores are ranks among all records, from 0 to 1."""
    normal = stats.norm.ppf(stats.rankdata(signals, axis=0) / (len(member) + 1))
    overlap = normal.T @ normal / len(normal) + RIDGE * np.eye(len(signs))
    fold, scores = rng.permutation(len(member)) % FOLDS, np.empty(len(member))
    for number in range(FOLDS):
        inside, others = (normal[(fold < number) & side] for side in (member, ~member))
        weight = len(inside) * len(others) / max(len(inside) + len(others), 1)
        seen = inside.mean(0) - others.mean(0) if weight else 0
        shift = (weight * seen + PRIOR_RECORDS * PRIOR_SHIFT * signs) / (weight + PRIOR_RECORDS)
        ranks = stats.rankdata(normal @ np.linalg.solve(overlap, shift)) / len(member)
        scores[fold == number] = ranks[fold == number]
    return scores
