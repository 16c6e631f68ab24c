"""An attack's surest guesses: the members that outscore all non-members, or all but a few.

An agent that gives away 1% of its members outright has an AUC of 0.505. But without a leak every order of the records
is equally likely, so the number of members at the top is negative hypergeometric, which gives an exact test.
Arrays have one row per target and one column per record. docs/statistics.md gives the formulas.
"""

import numpy as np
from scipy import signal, stats

from vestige_analysis.results.release import SurestGuesses

# For each number of non-members that may be accused, its share of the risk of a false alarm.
FALSE_ACCUSATIONS = {0: 0.55, 3: 0.15, 15: 0.15, 63: 0.15}
HIGHEST_FPR = 0.1
SINGLING_OUT_FPR, CONFIDENCE = 0.001, 0.95


def surest_guesses(scores: np.ndarray, member: np.ndarray, risk: float, pooled: bool = False) -> list[SurestGuesses]:
    """A test for each number of false accusations. Together they raise a false alarm with a chance of `risk`.

    Targets may be `pooled` if their memberships were drawn independently. Otherwise each is tested by itself.
    """
    members, others = member.sum(1), (~member).sum(1)
    shares = {count: share for count, share in FALSE_ACCUSATIONS.items() if count <= HIGHEST_FPR * others.min()}
    tests: list[SurestGuesses] = []
    for accused, share in shares.items():
        found = _outscoring(scores, member, np.full(len(member), accused))
        if pooled and len(member) > 1:
            p_value = _chance_of_total(found.sum(), members, others, accused)
        else:
            each = stats.hypergeom.sf(found - 1, members + others, members, found + accused)
            p_value = min(1.0, len(member) * float(np.where(found > 0, each, 1).min()))
        tests.append(
            {
                "false_accusations": accused * len(member),
                "found": int(found.sum()),
                "tpr": float(found.sum() / members.sum()),
                "fpr": float(np.average((accused + 1) / (others + 1), weights=members)),
                "p_value": p_value,
                "detected": p_value <= risk * share / sum(shares.values()),
            }
        )
    return tests


def most_singled_out(scores: np.ndarray, member: np.ndarray) -> int:
    """An upper confidence limit on the members that lie above any cut whose false-positive rate is 0.1% or less."""
    others = (~member).sum(1)
    accused = stats.binom.ppf(CONFIDENCE, others, SINGLING_OUT_FPR).astype(int)
    return int(_outscoring(scores, member, accused).sum())


def beyond_even_leak(test: SurestGuesses, auc: float) -> bool:
    """Whether it found more members than an attack of this AUC would, if all members were equally exposed."""
    return bool(test["tpr"] > stats.norm.cdf(stats.norm.ppf(test["fpr"]) + np.sqrt(2) * stats.norm.ppf(auc)))


def above_non_members(scores: np.ndarray, member: np.ndarray, accused: int) -> np.ndarray:
    """For one target, the members that outscore all but so many non-members. A tie counts against the attack."""
    return member & (scores > -np.partition(-scores[~member], accused)[accused])


def _outscoring(scores: np.ndarray, member: np.ndarray, accused: np.ndarray) -> np.ndarray:
    return np.array([above_non_members(*target).sum() for target in zip(scores, member, accused, strict=True)])


def _chance_of_total(total: int, members: np.ndarray, others: np.ndarray, accused: int) -> float:
    """The chance that independent targets without a leak give at least this `total` between them."""
    if not total:
        return 1.0
    below = np.ones(1)  # the chance of each smaller total
    for inside, outside in zip(members, others, strict=True):
        counts = np.arange(min(total, inside + 1))
        below = signal.convolve(below, stats.nhypergeom.pmf(counts, inside + outside, inside, accused + 1))[:total]
    return float(np.clip(1 - below.sum(), 0, 1))
