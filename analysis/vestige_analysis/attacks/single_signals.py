"""Signals that memorisation raises, each taken as a score as it stands.

A fitted attack learns what the average member looks like, and so may overlook a few who were memorised outright. These
scores are fitted on nothing and need no shadows, so they are cheap enough to take for every record of a large log.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vestige_analysis.attacks.columns import Columns, named_signals
from vestige_analysis.signals import Access, Scores, Signals

DECLARED: dict[str, tuple[Access, str]] = {
    "action-error": ("actions", "How closely the agent repeats the logged actions."),
    "nearby-error": ("actions", "How much better it repeats them at the logged states than just beside those."),
    "best-episode": ("actions", "How closely it repeats the one episode of an owner that it repeats best."),
    "log-probability": ("probabilities", "How likely the policy finds the actions."),
    "critic-error": ("values", "How closely the critic's values fit the rewards."),
}


@dataclass(frozen=True, eq=False)
class SingleSignals:
    """The scores of every unit, such as an owner, also where the other attacks take only a sample."""

    scores: Mapping[str, Scores]
    member: np.ndarray  # (1, units)
    names: Sequence[str]


def single_signals(agent: Signals) -> Columns:
    """Those that its answers allow, for each record. Higher means a likelier member."""
    named, found = named_signals(agent), {}
    if "action_error" in named:
        found["action-error"] = -named.get("typical_error", named["action_error"] ** 2)
        found["nearby-error"] = named["nearby_error"] - named["action_error"]
    if "log_prob" in named:
        found["log-probability"] = named["log_prob"]
    for name in {"typical_bellman_error", "error"} & named.keys():  # on a log, and in rollouts
        found["critic-error"] = -named[name]
    return found


def unit_scores(signals: Mapping[str, np.ndarray], unit: np.ndarray, steps: np.ndarray) -> dict[str, Scores]:
    """`unit` gives each record's, such as its owner, and `steps` each record's length."""
    scores = {name: Scores(z_scores(own, unit, steps), None, *DECLARED[name]) for name, own in signals.items()}
    if "action-error" in signals and len(unit) > unit.max() + 1:  # one memorised episode is lost among an owner's many
        best = np.full(unit.max() + 1, -np.inf)
        np.maximum.at(best, unit, z_scores(signals["action-error"], np.arange(len(unit)), steps)[0])
        scores["best-episode"] = Scores(best[None], None, *DECLARED["best-episode"])
    return scores


def z_scores(means: np.ndarray, unit: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(1, units), from each record's mean over its steps. A short record that fits well by luck does not stand out."""
    excess = steps * (means - np.average(means, weights=steps))
    return (np.bincount(unit, excess) / np.sqrt(np.bincount(unit, steps)))[None]
