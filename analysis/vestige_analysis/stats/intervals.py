"""AUC and balanced accuracy, with intervals over records and targets.

Arrays have one row per target and one column per record. The intervals invert a test, as Wilson's does, so they
keep their width at a perfect score, where a bootstrap collapses. docs/statistics.md gives the formulas.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from vestige_analysis.results import Interval

CANDIDATES = np.linspace(0, 1, 10_001)
# True values between chance and perfect can vary only so much around their mean. Near chance they may also lie on both
# sides of it, as when unlearning overshoots in some targets, so the bound never falls to 0 there.
_FROM_CHANCE = np.maximum(abs(CANDIDATES - 0.5), 0.05)
MOST_VARIANCE = _FROM_CHANCE * (0.5 - _FROM_CHANCE)
Variance = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # of (true value, members, non-members)


@dataclass(frozen=True, eq=False)
class Estimate:
    per_target: np.ndarray
    influence: np.ndarray  # each record's share of each target's sampling error
    member: np.ndarray
    model: Variance
    scores: np.ndarray
    freedom: float = np.inf  # of the variance's estimate, where records come in clusters

    @property
    def mean(self) -> float:
        return float(self.per_target.mean())

    @property
    def spread(self) -> float | None:
        """The standard deviation over targets."""
        return float(self.per_target.std(ddof=1)) if len(self.per_target) > 1 else None

    def interval(self, level: float = 0.95) -> Interval:
        z, (independent, observed) = stats.t.ppf((1 + level) / 2, self.freedom), _sampling_variances(self.influence)
        expected = float(_modelled(self.model, np.array([self.mean]), self.member)[0])
        excess = max(1, observed / expected) if expected > 0 else 1
        squared_width = z**2 * excess * _modelled(self.model, CANDIDATES, self.member)
        by_targets = _over_targets(self.per_target, level) ** 2 - z**2 * independent
        squared_width += np.clip(by_targets, 0, z**2 * MOST_VARIANCE / len(self.per_target))
        kept = np.append(CANDIDATES[squared_width >= (CANDIDATES - self.mean) ** 2].round(4), self.mean)
        return float(kept.min()), float(kept.max())


def auc(scores: np.ndarray, member: np.ndarray, cluster: np.ndarray | None = None) -> Estimate:
    """The chance that a member outscores a non-member, ties counting half.

    With one target, `cluster` may number the groups, such as owners, whose records are not independent.
    """
    right = np.empty(scores.shape)  # for each record, the share of the other side that it is ranked rightly against
    for row, (score, inside) in enumerate(zip(scores, member, strict=True)):
        ranks = stats.rankdata(score)
        right[row, inside] = (ranks[inside] - stats.rankdata(score[inside])) / (~inside).sum()
        right[row, ~inside] = 1 - (ranks[~inside] - stats.rankdata(score[~inside])) / inside.sum()
    per_target = right.mean(1, where=member)
    influence = _influence(right, member)
    if cluster is None:
        return Estimate(per_target, influence, member, _auc_variance, scores)
    sizes, inside = np.bincount(cluster), np.bincount(cluster, member[0]) > 0
    shares = sizes / np.where(inside, member.sum(), (~member).sum())
    # A large cluster draws the mean towards itself, which hides its own deviation. Few large ones say little.
    summed = np.bincount(cluster, influence[0]) / (1 - shares)
    effective = min(1 / (shares[side] ** 2).sum() for side in (inside, ~inside))
    return Estimate(per_target, summed[None], member, _auc_variance, scores, max(effective - 1, 1))


def balanced_accuracy(called: np.ndarray, member: np.ndarray) -> Estimate:
    right = (called == member).astype(float)
    per_target = (right.mean(1, where=member) + right.mean(1, where=~member)) / 2
    return Estimate(per_target, _influence(right, member) / 2, member, _accuracy_variance, called)


def difference_interval(first: Estimate, second: Estimate, level: float = 0.95) -> Interval:
    """For the first less the second, both on the same records. Errors that they share cancel."""
    if np.array_equal(first.scores, second.scores):
        return 0.0, 0.0
    gaps, fewest = first.per_target - second.per_target, min(first.member.sum(), (~first.member).sum())
    independent, observed = _sampling_variances(first.influence - second.influence)
    # Two nearly perfect attacks show no variance at all, though one record more might tell them apart.
    t, observed = stats.t.ppf((1 + level) / 2, max(fewest - 1, 1)), max(observed, 1 / fewest**2)
    width = np.sqrt(t**2 * observed + max(_over_targets(gaps, level) ** 2 - t**2 * independent, 0))
    return float(max(gaps.mean() - width, -1)), float(min(gaps.mean() + width, 1))


def mean_interval(values: np.ndarray, level: float = 0.95) -> Interval:
    """Student's, over the targets' means. With one target it is over the columns, and speaks of that agent alone."""
    samples = values.mean(1) if len(values) > 1 else values[0]
    width = _over_targets(samples, level)
    return float(samples.mean() - width), float(samples.mean() + width)


def widened(rate: float, interval: Interval, per_target: np.ndarray) -> list[float]:
    """A 95% interval over records, grown to hold Student's over the targets."""
    width = _over_targets(per_target, 0.95)
    return [max(min(interval[0], rate - width), 0.0), min(max(interval[1], rate + width), 1.0)]


def detectable_auc(member: np.ndarray, level: float, power: float = 0.8) -> float | None:
    """The least AUC whose interval at `level` clears 0.5 with the given chance. None if not even 1 would."""
    spread = np.sqrt(_modelled(_auc_variance, CANDIDATES, member))
    bar = 0.5 + stats.norm.ppf((1 + level) / 2) * spread[len(CANDIDATES) // 2]
    enough = CANDIDATES[CANDIDATES - stats.norm.ppf(power) * spread > bar]
    return float(enough[0].round(4)) if len(enough) else None


def _over_targets(values: np.ndarray, level: float) -> float:
    """Half the width of Student's interval for their mean."""
    count = len(values)
    return float(stats.t.ppf((1 + level) / 2, count - 1) * values.std(ddof=1) / np.sqrt(count)) if count > 1 else 0.0


def _sampling_variances(influence: np.ndarray) -> tuple[float, float]:
    """Of the mean over targets: if their errors were independent, and as observed. They share easy and hard records."""
    independent = (influence**2).sum() / len(influence) ** 2
    return independent, max(independent, (influence.mean(0) ** 2).sum())


def _modelled(variance: Variance, truth: np.ndarray, member: np.ndarray) -> np.ndarray:
    """The variance of the mean over targets, for each true value."""
    return variance(truth, member.sum(1, keepdims=True), (~member).sum(1, keepdims=True)).mean(0) / len(member)


def _influence(right: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Scaled so that a row's squares sum to its estimate's variance: for the AUC, DeLong's."""
    influence = np.zeros(right.shape)
    for side in member, ~member:
        size = side.sum(1, keepdims=True)
        influence += side * (right - right.mean(1, where=side, keepdims=True)) / np.sqrt(size * np.maximum(size - 1, 1))
    return influence


def _auc_variance(truth: np.ndarray, members: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Hanley and McNeil's, in Newcombe's symmetric form. At 0.5 it is the exact variance under no leak."""
    shape = (1 - truth) / (2 - truth) + truth / (1 + truth)
    return truth * (1 - truth) * (1 + ((members + others) / 2 - 1) * shape) / (members * others)


def _accuracy_variance(truth: np.ndarray, members: np.ndarray, others: np.ndarray) -> np.ndarray:
    return truth * (1 - truth) * (1 / members + 1 / others) / 4
