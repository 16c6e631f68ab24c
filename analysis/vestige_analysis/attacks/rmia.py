"""RMIA (Zarifzadeh et al. 2024) with γ = 1. The pool's other records stand for the population."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp
from scipy.stats import rankdata

from vestige_analysis.attacks.declaration import attack
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.stats.rates import best_threshold


@attack(needs="probabilities")
def rmia(shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator) -> Scores:
    """RMIA: the policy's likelihood of a record over the shadows', ranked among the other records."""
    seen = np.array([_log_likelihood(shadow.signals) for shadow in shadows])
    member = np.array([shadow.member for shadow in shadows])
    # A record's IN and OUT shadows weigh the same, however many each side has.
    weights = 1 / np.where(member, member.sum(0), (~member).sum(0))
    usual = logsumexp(seen, axis=0, b=weights / weights.sum(0))

    def outranked(log_likelihoods: np.ndarray) -> np.ndarray:
        return (rankdata(log_likelihoods - usual, axis=1) - 1) / (len(usual) - 1)

    scores = outranked(np.array([_log_likelihood(target) for target in targets]))
    return Scores(scores, best_threshold(outranked(seen), member))


def _log_likelihood(signals: Signals) -> np.ndarray:
    """Per step: of the shortest paths where they are known, else of the actions that were played or logged."""
    return signals.policy.get("shortest_paths", signals.means(signals.log_probs))
