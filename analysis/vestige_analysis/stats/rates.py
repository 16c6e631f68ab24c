"""Cuts on a score, and the true-positive rates at fixed false-positive rates where the sample supports them."""

import numpy as np
from scipy import stats
from sklearn.metrics import roc_curve

from vestige_analysis.results.release import RateAtCut
from vestige_analysis.stats.intervals import widened

CONFIDENCE = 0.95
LOW_RATES = (0.1, 0.01, 0.001)
# Curves are coarse on purpose: an exact ROC curve spells out the memberships in the order of the scores.
CURVE_RATES = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1])
FOLDS = 5


def lowest_rate(member: np.ndarray) -> float:
    """The false-positive rate that accusing nobody would prove. 1% takes 299 non-members."""
    return 1 - (1 - CONFIDENCE) ** (1 / _distinct(~member))


def curve(scores: np.ndarray, member: np.ndarray) -> dict[str, list[float]]:
    rates = CURVE_RATES[lowest_rate(member) <= CURVE_RATES]
    return {"fpr": rates.tolist(), "tpr": roc(scores, member, rates).round(4).tolist()}


def at_low_rates(scores: np.ndarray, member: np.ndarray) -> list[RateAtCut]:
    counts = _distinct(member), _distinct(~member)
    return [_at_rate(scores, member, rate, *counts) for rate in LOW_RATES if rate >= lowest_rate(member)]


def at_one_percent(scores: np.ndarray, member: np.ndarray) -> RateAtCut | None:
    """With too few records, several targets may still give enough pairs of record and target.

    The rate then speaks of the records of this pool, and not of others like them.
    """
    for basis, count in ("records", _distinct), ("pairs", np.count_nonzero):
        if (1 - 0.01) ** count(~member) <= 1 - CONFIDENCE:
            return _at_rate(scores, member, 0.01, int(count(member)), int(count(~member))) | {"basis": basis}
    return None


def _at_rate(scores: np.ndarray, member: np.ndarray, rate: float, members: int, others: int) -> RateAtCut:
    """The interval is Clopper and Pearson's, at the strictest and the laxest cut that might have the stated rate."""
    fewest, most = stats.binom.ppf([1 - CONFIDENCE, CONFIDENCE], others, rate)
    strict, estimate, lax = roc(scores, member, np.array([max(fewest - 1, 0) / others, rate, most / others]))
    interval = clopper_pearson(strict * members, members)[0], clopper_pearson(lax * members, members)[1]
    per_target = (scores > np.quantile(scores[~member], 1 - rate)).mean(1, where=member)
    return {"fpr": rate, "tpr": float(estimate), "interval": widened(float(estimate), interval, per_target)}


def clopper_pearson(hits: float, trials: int) -> tuple[float, float]:
    tail = (1 - CONFIDENCE) / 2
    return (
        float(stats.beta.ppf(tail, hits, trials - hits + 1)) if hits > 0 else 0.0,
        float(stats.beta.isf(tail, hits + 1, trials - hits)) if hits < trials else 1.0,
    )


def roc(scores: np.ndarray, member: np.ndarray, false_positive_rates: np.ndarray) -> np.ndarray:
    """The true-positive rate at each given rate, with one cut for all targets. Ties are split at random."""
    false, true, _ = roc_curve(member.ravel(), scores.ravel())
    before = np.searchsorted(false, false_positive_rates, side="right") - 1
    after = np.minimum(before + 1, len(false) - 1)
    share = (false_positive_rates - false[before]) / np.maximum(false[after] - false[before], 1e-12)
    return true[before] + share * (true[after] - true[before])


def _distinct(side: np.ndarray) -> int:
    """A record counts once, however many targets have it on this side."""
    return int(side.any(0).sum())


def best_threshold(scores: np.ndarray, member: np.ndarray) -> float:
    """The cut with the best balanced accuracy on these labelled scores, midway between two of them."""
    levels, index = np.unique(scores.ravel(), return_inverse=True)
    gain = np.where(member, -1 / max(member.sum(), 1), 1 / max((~member).sum(), 1))  # from calling one a non-member
    best = int(np.cumsum(np.bincount(index, gain.ravel())).argmax())
    return float(levels[best : best + 2].mean())


def cross_fitted_calls(scores: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Call each fold of records with the threshold that is best on the other folds, so never by its own label."""
    folds = np.random.default_rng(0).permutation(member.shape[1]) % FOLDS
    cuts = np.array([best_threshold(scores[:, folds != fold], member[:, folds != fold]) for fold in range(FOLDS)])
    return scores > cuts[folds]
