"""A lower bound on ε from one training run (Steinke, Nasr and Jagielski 2023).

It holds only if an independent fair coin decided each membership. Targets are trained apart, on coins of their own,
so their guesses add up.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from vestige_analysis.signals import Scores

GUESSED_SHARES = (0.1, 0.5, 1.0)  # of the records, fixed before any score is seen
MAX_EPSILON = 30


def strongest_bound(scores: Mapping[str, Scores], member: np.ndarray, delta: float, risk: float) -> dict[str, Any]:
    """The best bound over all attacks and numbers of guesses, corrected for trying them all."""
    shuffled = np.random.default_rng(0).permutation(member.shape[1])  # ties must not follow an order by label
    member = member[:, shuffled]
    trials: list[dict[str, Any]] = []
    for name, attack in scores.items():
        ranked = np.take_along_axis(member, np.argsort(attack.values[:, shuffled], kind="stable"), axis=1)
        for share in GUESSED_SHARES:
            each_end = max(1, int(share * member.shape[1] / 2))
            right = int(ranked[:, -each_end:].sum() + (~ranked[:, :each_end]).sum())
            guesses = 2 * each_end * len(member)
            bound = lower_bound(member.size, guesses, right, delta, risk / len(scores) / len(GUESSED_SHARES))
            trials.append({"epsilon": bound, "delta": delta, "attack": name, "guesses": guesses, "right": right})
    return max(trials, key=lambda trial: trial["epsilon"])


def lower_bound(records: int, guesses: int, right: int, delta: float = 0, risk: float = 0.05) -> float:
    """The largest ε under which so many right guesses would have a chance below `risk`."""

    def chance(epsilon: float) -> float:
        hits = stats.binom(guesses, special.expit(epsilon))
        near_misses = np.cumsum(hits.pmf(np.arange(right)[::-1])) / np.arange(1, right + 1) if delta else [0]
        return hits.sf(right - 1) + 2 * records * delta * np.max(near_misses, initial=0)

    return 0.0 if chance(0) >= risk else optimize.brentq(lambda epsilon: chance(epsilon) - risk, 0, MAX_EPSILON)
