"""Weigh many signals into one score without shadows, and without any record's own label.

Each fold is scored with weights from the folds before it, and the first with the signs that memorisation should give.
Ordinary cross-fitting also lets later folds train the earlier ones' weights. Their errors then reinforce each other,
and the AUC varies more under no leak than its interval allows.
"""

import numpy as np
from numpy.random import Generator
from scipy import stats

from vestige_analysis.attacks.columns import named_signals, sign_of
from vestige_analysis.attacks.logistic import critic_lr, return_only
from vestige_analysis.signals import Access, Scores, Signals
from vestige_analysis.stats.controls import owner_means

FOLDS = 6
PRIOR_SHIFT, PRIOR_RECORDS = 0.4, 10  # in standard deviations, and worth so many members
RIDGE = 0.3
CROSS_FITTED: dict[Access, tuple[str, str]] = {
    "values": ("cross-fitted", "Many signals of the critic and the policy, weighed on other records."),
    "probabilities": ("cross-fitted-policy", "Many signals of the policy, weighed on other records."),
    "actions": ("cross-fitted-behaviour", "Signals of what the agent does, weighed on other records."),
}


def without_shadows(
    target: Signals, unit: np.ndarray, member: np.ndarray, rng: Generator, together: np.ndarray | None = None
) -> dict[str, Scores]:
    """Scores for each unit, such as an owner. `unit` gives each record's, and `member` each unit's membership."""
    scores = {}
    for needs, (name, description) in CROSS_FITTED.items():
        if target.shows(needs):
            columns = named_signals(target.limited_to(needs))
            signals, signs = owner_means(np.array([*columns.values()]), unit).T, np.array([*map(sign_of, columns)])
            scores[name] = Scores(cross_fitted(signals, signs, member, rng, together)[None], None, needs, description)
    # These two fit only a cut on the shadows, so their signals can also be scored as they stand.
    for name, attack, field in ("critic-lr", critic_lr, "correlations"), ("return-only", return_only, "returns"):
        if target.shows(attack.needs) and not (target.logged and field == "returns"):
            values = owner_means(getattr(target, field).mean(1)[None], unit)
            scores[name] = Scores(values, None, attack.needs, attack.description)
    return scores


def cross_fitted(
    signals: np.ndarray, signs: np.ndarray, member: np.ndarray, rng: Generator, together: np.ndarray | None = None
) -> np.ndarray:
    """A linear discriminant on `signals`, (records, signals). Scores are ranks among all records, from 0 to 1.

    Records with the same number in `together` share a fold, so that none is scored by its own owner's label.
    """
    together = np.arange(len(member)) if together is None else together
    normal = stats.norm.ppf(stats.rankdata(signals, axis=0) / (len(member) + 1))
    overlap = normal.T @ normal / len(normal) + RIDGE * np.eye(len(signs))
    fold, scores = rng.permutation(together.max() + 1)[together] % FOLDS, np.empty(len(member))
    for number in range(FOLDS):
        inside, others = (normal[(fold < number) & side] for side in (member, ~member))
        weight = len(inside) * len(others) / max(len(inside) + len(others), 1)
        seen = inside.mean(0) - others.mean(0) if weight else 0
        shift = (weight * seen + PRIOR_RECORDS * PRIOR_SHIFT * signs) / (weight + PRIOR_RECORDS)
        ranks = stats.rankdata(normal @ np.linalg.solve(overlap, shift)) / len(member)
        scores[fold == number] = ranks[fold == number]
    return scores
