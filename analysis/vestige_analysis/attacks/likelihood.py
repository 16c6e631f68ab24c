"""Per-record likelihood ratios from several signals, after LiRA (Carlini et al. 2022).

Arrays of signals have the shape (agents, records, signals). docs/attacks.md has the formulas.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from vestige_analysis.signals import Scores

# A record's own shift and variance count as much as the pool's once it has about this many shadows.
SHIFT_PRIOR, VARIANCE_PRIOR = 4.0, 10.0
VARIANCE_FLOOR = 1e-3  # failed episodes all return exactly 0
TAILS = 4  # Student's degrees of freedom: one odd signal must not outvote the rest
REGULARISATION = 0.1
MAX_EXAMPLES = 50_000


class Tried(NamedTuple):
    """Scores that are 0 where a record is as likely a member as not, and how they did on the shadows."""

    targets: np.ndarray
    shadows: np.ndarray  # each attacked with the others
    member: np.ndarray  # for each of those


@dataclass(frozen=True, eq=False)
class Moments:
    """Each record's count, sum and sum of squares over the shadows on one side, IN or OUT."""

    count: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, signals: np.ndarray, side: np.ndarray) -> "Moments":
        chosen = signals * side[..., None]
        return cls(side.sum(0)[:, None], chosen.sum(0), (chosen**2).sum(0))

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(self.count - other.count, self.total - other.total, self.squares - other.squares)

    @property
    def mean(self) -> np.ndarray:
        return self.total / np.maximum(self.count, 1)

    @property
    def variance(self) -> np.ndarray:
        """Shrunk towards that of all records."""
        scatter, freedom = np.maximum(self.squares - self.total * self.mean, 0), np.maximum(self.count - 1, 0)
        pooled = scatter.sum(0) / freedom.sum() if freedom.any() else 1
        return np.maximum((scatter + VARIANCE_PRIOR * pooled) / (freedom + VARIANCE_PRIOR), VARIANCE_FLOOR)


def likelihood_ratios(targets: np.ndarray, shadows: np.ndarray, member: np.ndarray, out_only: bool = False) -> Scores:
    return Scores(log_odds(targets, shadows, member, out_only).targets, 0.0 if member.any() else None)


def log_odds(
    targets: np.ndarray,
    shadows: np.ndarray,
    member: np.ndarray,
    out_only: bool = False,
    regularisation: float = REGULARISATION,
) -> Tried:
    """That each record is a member. `member` holds the shadows' memberships.

    Each signal gives its own evidence. A logistic regression weighs them, since they overlap. It is fitted by
    attacking each shadow with the others.
    """
    targets, shadows = standardised(targets), standardised(shadows)
    evidence = _out_evidence if out_only else _evidence
    inside, outside = Moments.of(shadows, member), Moments.of(shadows, ~member)
    if not member.any():
        scores = np.array([_out_evidence(target, inside, outside).mean(1) for target in targets])
        return Tried(scores, np.zeros(member.size), member.ravel())
    rows = np.linspace(0, member.shape[1] - 1, min(member.shape[1], max(1, MAX_EXAMPLES // len(shadows)))).astype(int)
    examples = np.concatenate(
        [
            evidence(signals[0], inside - Moments.of(signals, side), outside - Moments.of(signals, ~side))[rows]
            for signals, side in zip(shadows[:, None], member[:, None], strict=True)
        ]
    )
    model = LogisticRegression(C=regularisation, class_weight="balanced", max_iter=1000)
    model.fit(examples, labels := member[:, rows].ravel())
    scores = np.array([model.decision_function(evidence(target, inside, outside)) for target in targets])
    return Tried(scores, model.decision_function(examples), labels)


def standardised(signals: np.ndarray) -> np.ndarray:
    """Over each agent's records: agents differ in level and scale, whatever they trained on."""
    centred = signals - signals.mean(1, keepdims=True)
    return centred / np.maximum(centred.std(1, keepdims=True), 1e-9)


def record_means(inside: Moments, outside: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each record's IN and OUT mean, with the shift between them shrunk towards that of all records."""
    count = inside.count + outside.count
    weight = inside.count * outside.count / np.maximum(count, 1)  # the precision of a record's own shift
    own = weight * (inside.mean - outside.mean)
    shift = (own + SHIFT_PRIOR * own.sum(0) / max(weight.sum(), 1e-9)) / (weight + SHIFT_PRIOR)
    out_mean = (inside.total + outside.total - inside.count * shift) / np.maximum(count, 1)
    return out_mean + shift, out_mean


def _evidence(signals: np.ndarray, inside: Moments, outside: Moments) -> np.ndarray:
    in_mean, out_mean = record_means(inside, outside)
    ratio = _log_density(signals, in_mean, inside.variance) - _log_density(signals, out_mean, outside.variance)
    return np.hstack([ratio, signals - (in_mean + out_mean) / 2])


def _out_evidence(signals: np.ndarray, inside: Moments, outside: Moments) -> np.ndarray:
    return (signals - outside.mean) / np.sqrt(outside.variance)


def _log_density(signals: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -(TAILS + 1) / 2 * np.log1p((signals - mean) ** 2 / (TAILS * variance)) - np.log(variance) / 2
