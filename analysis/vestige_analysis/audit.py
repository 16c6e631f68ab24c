"""Hold the attacks' scores against the true memberships, and give the verdict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vestige_analysis import statistics
from vestige_analysis.signals import Scores

FORMAT = 1
FALSE_ALARMS = 0.05
TOLERATED_AUC = 0.6
# Curves are coarse on purpose: an exact ROC curve spells out the memberships in the order of the scores.
ROC_RATES = np.array([0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1])
BINS = 10


def audit(
    scores: Mapping[str, Scores], member: np.ndarray, *, tolerated_auc: float = TOLERATED_AUC, doubt: str | None = None
) -> dict[str, Any]:
    """Aggregate findings that name no record. `doubt` is a reason why no verdict can be given."""
    corrected_level = 1 - FALSE_ALARMS / len(scores)  # Bonferroni: any attack may raise the alarm
    attacks = {name: _measure(attack, member, corrected_level) for name, attack in scores.items()}
    strongest = max(attacks, key=lambda name: attacks[name]["corrected_interval"][0])
    verdict, reason = ("inconclusive", doubt) if doubt else _judge(attacks, strongest, tolerated_auc)
    return {
        "format": FORMAT,
        "verdict": verdict,
        "reason": reason,
        "strongest": strongest,
        "sample": {"targets": len(member), "members": int(member.sum()), "non_members": int((~member).sum())},
        "attacks": attacks,
    }


def _judge(attacks: Mapping[str, Any], strongest: str, tolerated_auc: float) -> tuple[str, str]:
    best = attacks[strongest]
    if best["corrected_interval"][0] > 0.5:
        return "leaks", (
            f"Shown one record that the agent trained on and one that it did not, {strongest} picks the right one "
            f"{best['auc']:.0%} of the time. Guessing would get 50%."
        )
    # An attack that is reliably wrong works too, turned around.
    possible = max(max(1 - low, high) for low, high in (attack["corrected_interval"] for attack in attacks.values()))
    if possible < tolerated_auc:
        return "no-leak-detected", (
            f"No attack did better than chance, and an AUC above {possible:.2f} is ruled out for each. "
            "A smaller leak, or one that these attacks miss, may remain."
        )
    return "inconclusive", (
        f"No attack did clearly better than chance, but the sample cannot rule out an AUC of up to {possible:.2f}. "
        "More records or more targets would narrow that."
    )


def _measure(scores: Scores, member: np.ndarray, corrected_level: float) -> dict[str, Any]:
    auc = statistics.auc(scores.values, member)
    accuracy = statistics.balanced_accuracy(scores.values > scores.threshold, member)
    edges = np.histogram_bin_edges(scores.values, BINS)
    return {
        "auc": auc.mean,
        "auc_interval": list(auc.interval()),
        "corrected_interval": list(auc.interval(corrected_level)),
        "accuracy": accuracy.mean,
        "accuracy_interval": list(accuracy.interval()),
        "threshold": scores.threshold,
        "roc": {"fpr": ROC_RATES.tolist(), "tpr": statistics.roc(scores.values, member, ROC_RATES).round(4).tolist()},
        "histogram": {
            "edges": edges.tolist(),
            "members": np.histogram(scores.values[member], edges)[0].tolist(),
            "non_members": np.histogram(scores.values[~member], edges)[0].tolist(),
        },
    }
