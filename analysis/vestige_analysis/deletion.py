"""Hold an audit's scores against what was forgotten, and give each unlearning method its verdict."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from vestige_analysis import rates, statistics
from vestige_analysis.audit import FALSE_ALARMS, FORMAT, Findings
from vestige_analysis.views import CALIBRATED

MARGIN, TOLERATED_LOSS = 0.1, 0.1
ORIGINAL, RETRAINED = "none", "retrain"
CLEARED = ("exact", "not-detectable")


class Role(IntEnum):
    RETAINED = 0
    FORGOTTEN = 1
    UNSEEN = 2


@dataclass(frozen=True, eq=False)
class Suspect:
    """One method's agents. Every array has a row for each target."""

    views: Mapping[str, np.ndarray]  # membership scores
    calls: Mapping[str, np.ndarray]  # by auditor: the records that it takes for members
    returns: np.ndarray
    discounted: np.ndarray
    seconds: float
    saw: np.ndarray  # the records that the agent, or one that it descends from, was ever given
    diverged: bool = False
    description: str = ""


def audit_deletion(
    suspects: Mapping[str, Suspect],
    roles: np.ndarray,
    controls: Collection[str] = (),
    margin: float = MARGIN,
    tolerated_loss: float = TOLERATED_LOSS,
    alike: bool = True,
) -> Findings:
    """Aggregate findings that name no record. `alike` says that retained and never-seen records share a source."""
    retrained = suspects[RETRAINED]
    found = {name: _measure(suspect, retrained, roles, alike) for name, suspect in suspects.items()}
    for name, own in found.items():
        never_saw = not suspects[name].saw[roles == Role.FORGOTTEN].any()
        own["verdict"], own["reason"] = _verdict(own, found, never_saw, margin, tolerated_loss)
    if failed := [name for name in (ORIGINAL, *controls) if found[name]["verdict"] in CLEARED]:
        for name, own in found.items():
            if own["verdict"] == "not-detectable" and name not in failed:
                own["verdict"], own["reason"] = "inconclusive", f"This audit also cleared the control {failed[0]}."
    _, forgotten = _against_unseen(roles, Role.FORGOTTEN)
    return {
        "format": FORMAT,
        "methods": {name: own for name, own in found.items() if name not in controls},
        "controls": {name: found[name] for name in controls},
        "failed_controls": failed,
        "auditors": {name: _confusion(name, suspects[ORIGINAL], retrained) for name in retrained.calls},
        "detectable_auc": statistics.detectable_auc(forgotten, 1 - FALSE_ALARMS / len(retrained.views)),
    }


def _verdict(own: Findings, every: Findings, never_saw: bool, margin: float, tolerated_loss: float) -> tuple[str, str]:
    if never_saw:
        return "exact", "It never trained on the forgotten trajectories, and neither did its scalers."
    if own["diverged"]:
        return "inconclusive", "The method diverged: the agent's weights are not finite."
    if view := own["detected_by"]:
        return "still-detectable", (
            f"The {view} view tells forgotten trajectories from never-seen ones, with an AUC of "
            f"{own['views'][view]['auc']:.2f}."
        )
    if every[ORIGINAL]["views"][CALIBRATED]["corrected_interval"][0] <= 0.5:
        return "inconclusive", "Even the original cannot be detected, so finding nothing here shows nothing."
    needed = every[RETRAINED]["return"] - tolerated_loss * abs(every[RETRAINED]["return"])
    if own["return"] < needed:
        return "inconclusive", f"Nothing was detected, but the return fell to {own['return']:.4g}, under {needed:.4g}."
    if (farthest := max(map(abs, own["excess_interval"]))) > margin:
        return "inconclusive", (
            f"Nothing was detected, but the AUC may be {farthest:.2f} from retraining's, and the margin is {margin:g}. "
            "More trajectories or more targets would narrow that."
        )
    return "not-detectable", f"The AUC is within {farthest:.2f} of retraining's, and the return held."


def _measure(suspect: Suspect, retrained: Suspect, roles: np.ndarray, alike: bool) -> Findings:
    level = 1 - FALSE_ALARMS / len(suspect.views)  # Bonferroni: any view may raise the alarm, in either direction
    aucs = {name: _auc(scores, roles, Role.FORGOTTEN) for name, scores in suspect.views.items()}
    views = {name: {"auc": auc.mean, "corrected_interval": list(auc.interval(level))} for name, auc in aucs.items()}
    clearance = {name: max(low - 0.5, 0.5 - high) for name, auc in aucs.items() for low, high in [auc.interval(level)]}
    auc, baseline = aucs[CALIBRATED], _auc(retrained.views[CALIBRATED], roles, Role.FORGOTTEN)
    kept = _auc(suspect.views[CALIBRATED], roles, Role.RETAINED)
    return {
        "description": suspect.description,
        "auc": auc.mean,
        "auc_interval": list(auc.interval()),
        "excess": auc.mean - baseline.mean,
        "excess_interval": list(statistics.difference_interval(auc, baseline)),
        "views": views,
        "detected_by": max(clearance, key=clearance.__getitem__) if max(clearance.values()) > 0 else None,
        "retained": {"auc": kept.mean, "auc_interval": list(kept.interval())} if alike else None,
        "called_members": {name: _rates(calls, roles) for name, calls in suspect.calls.items()},
        "return": float(suspect.returns.mean()),
        "return_interval": list(statistics.mean_interval(suspect.returns)),
        "discounted_return": float(suspect.discounted.mean()),
        "discounted_return_interval": list(statistics.mean_interval(suspect.discounted)),
        "seconds": suspect.seconds,
        "time_share": suspect.seconds / retrained.seconds,
        "diverged": suspect.diverged,
    }


def _against_unseen(roles: np.ndarray, role: Role) -> tuple[np.ndarray, np.ndarray]:
    """The records that have this role or were never seen; and which of them have it."""
    chosen = (roles == role) | (roles == Role.UNSEEN)
    return chosen, (roles == role)[chosen].reshape(len(roles), -1)


def _auc(scores: np.ndarray, roles: np.ndarray, role: Role) -> statistics.Estimate:
    chosen, member = _against_unseen(roles, role)
    return statistics.auc(scores[chosen].reshape(member.shape), member)


def _rates(calls: np.ndarray, roles: np.ndarray) -> Findings:
    """The slides' "Remain" and "Unlearning", and the same share for never-seen records."""
    found = {}
    for name, role in ("remain", Role.RETAINED), ("unlearning", Role.FORGOTTEN), ("unseen", Role.UNSEEN):
        rate, records = float(calls[roles == role].mean()), int((roles == role).any(0).sum())
        found[name] = {"rate": rate, "interval": list(rates.clopper_pearson(rate * records, records))}
    return found


def _confusion(auditor: str, *known: Suspect) -> Findings:
    """On the agents whose members are beyond doubt, since they were trained from scratch."""
    called, member = np.array([one.calls[auditor] for one in known]), np.array([one.saw for one in known])
    right = (called & member).sum()
    return {
        "precision": float(right / called.sum()) if called.any() else None,
        "recall": float(right / member.sum()),
        "f1": float(2 * right / (called.sum() + member.sum())),
        "f1_of_always_member": float(2 * member.sum() / (member.size + member.sum())),
        "members": int(member.sum()),
        "non_members": int((~member).sum()),
    }
