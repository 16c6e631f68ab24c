"""Hold an audit's scores against what was forgotten, and give each unlearning method its verdict."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import cast

import numpy as np

from vestige_analysis.evidence import FALSE_ALARMS, MARGIN, TOLERATED_LOSS, DeletionEvidence, removed
from vestige_analysis.results import Auc, Fields, Mean
from vestige_analysis.results.unlearning import (
    Called,
    Confusion,
    Diagnostic,
    MethodFindings,
    Poisoning,
    Recovery,
    UnlearningFindings,
)
from vestige_analysis.stats import intervals, rates
from vestige_analysis.stats.intervals import mean_interval
from vestige_analysis.verdicts import deletion

ORIGINAL, RETRAINED = "none", "retrain"
KNOWN = ORIGINAL, RETRAINED  # their members are beyond doubt, since they were trained from scratch
CALIBRATED = "calibrated"  # the attack whose AUC is reported
U_LIRA = "u-lira"
LEAST_LEAD = 0.05  # of retraining's error. Two trainings on the same data can differ by as much


class Role(IntEnum):
    RETAINED = 0
    FORGOTTEN = 1
    UNSEEN = 2


@dataclass(frozen=True, eq=False)
class Suspect:
    """One method's agents. Every array has a row for each target."""

    scores: Mapping[str, np.ndarray]  # of membership, by the name of the test
    calls: Mapping[str, np.ndarray]  # by auditor: the records that it takes for members
    returns: np.ndarray
    discounted: np.ndarray
    seconds: float
    saw: np.ndarray  # the records that the agent, or one that it descends from, was ever given
    diverged: bool = False
    description: str = ""
    auditors_scores: Mapping[str, np.ndarray] = field(default_factory=dict)  # they take no part in the verdict
    action_errors: np.ndarray | None = None  # on each record


def compare_methods(
    suspects: Mapping[str, Suspect],
    roles: np.ndarray,
    controls: Collection[str] = (),
    margin: float = MARGIN,
    tolerated_loss: float = TOLERATED_LOSS,
    alike: bool = True,
) -> UnlearningFindings:
    """Aggregate findings that name no record. `alike` says that retained and never-seen records share a source."""
    retrained = suspects[RETRAINED]
    found = {name: _measure(suspect, retrained, roles, alike) for name, suspect in suspects.items()}
    for name, own in found.items():
        own["with_original"] = None if name == ORIGINAL else _with_original(suspects[ORIGINAL], suspects[name], roles)
        own["group_fit"] = None if alike else _group_fit(suspects[name], suspects[ORIGINAL], retrained, roles)
        never_saw = not suspects[name].saw[roles == Role.FORGOTTEN].any()
        own["verdict"], own["reason"] = _verdict(own, found, never_saw, margin, tolerated_loss)
    if failed := [name for name in (ORIGINAL, *controls) if found[name]["verdict"] in deletion.CLEARED]:
        for name, own in found.items():
            if own["verdict"] == "not-detectable" and name not in failed:
                own["verdict"], own["reason"] = "inconclusive", f"This audit also cleared the control {failed[0]}."
    judged, (_, forgotten) = cast(dict[str, MethodFindings], found), _against_unseen(roles, Role.FORGOTTEN)
    return {
        "methods": {name: own for name, own in judged.items() if name not in controls},
        "controls": {name: judged[name] for name in controls},
        "failed_controls": failed,
        "auditors": {
            name: _confusion({agent: suspects[agent].calls[name] for agent in KNOWN}, suspects)
            for name in retrained.calls
        },
        "detectable_auc": intervals.detectable_auc(forgotten, 1 - FALSE_ALARMS / len(retrained.scores)),
    }


def _verdict(own: Fields, every: Fields, never_saw: bool, margin: float, tolerated_loss: float) -> tuple[str, str]:
    evidence = DeletionEvidence(
        exact=deletion.EXACT if never_saw else None,
        doubt="The method diverged: the agent's weights are not finite." if own["diverged"] else None,
        detected_by=own["detected_by"],
        original_detected=every[ORIGINAL]["views"][CALIBRATED]["corrected_interval"][0] > 0.5,
        obstacle=removed.lost_return(own["return"], every[RETRAINED]["return"], tolerated_loss)
        or _knows_the_group(own["group_fit"], margin),
        excess=own["excess_interval"],
        margin=margin,
    )
    return deletion.judge_deletion(evidence)


def _group_fit(suspect: Suspect, original: Suspect, retrained: Suspect, roles: np.ndarray) -> Mean | None:
    """The share that is left of the original's lead over retraining, on never-seen records of the forgotten kind.

    If those are a kind of their own, an agent may keep all that it learned of them and still single none out.
    """
    if suspect.action_errors is None or original.action_errors is None or retrained.action_errors is None:
        return None
    own, whole = (
        (retrained.action_errors - agent.action_errors)[roles == Role.UNSEEN].reshape(len(roles), -1)
        for agent in (suspect, original)
    )
    if mean_interval(whole)[0] <= 0 or whole.mean() < LEAST_LEAD * retrained.action_errors[roles == Role.UNSEEN].mean():
        return None
    return {"mean": float(own.mean() / whole.mean()), "interval": list(mean_interval(own / whole.mean()))}


def _knows_the_group(fit: Mean | None, margin: float) -> str | None:
    if not fit or fit["mean"] is None or not fit["interval"] or max(map(abs, fit["interval"])) <= margin:
        return None
    if fit["mean"] < 0:
        return (
            "No single trajectory stands out, but it may shun their kind. On never-seen ones of that kind, it falls "
            f"behind retraining by {-fit['mean']:.0%} of the original's lead."
        )
    return (
        "No single trajectory stands out, but it may still know their kind. On never-seen ones of that kind, it keeps "
        f"{fit['mean']:.0%} of the original's lead over retraining."
    )


def _measure(suspect: Suspect, retrained: Suspect, roles: np.ndarray, alike: bool) -> Fields:
    aucs = {name: _auc(scores, roles, Role.FORGOTTEN) for name, scores in suspect.scores.items()}
    tests = removed.against_unseen(aucs)
    detections = {name: test["range"] for name, test in tests.items() if test["detected"]}
    beyond_chance = {name: max(low - 0.5, 0.5 - high) for name, (low, high) in detections.items()}
    auc, views = aucs[CALIBRATED], dict[str, Fields]()
    for name, test in tests.items():
        baseline = _auc(retrained.scores[name], roles, Role.FORGOTTEN)
        views[name] = {"auc": test["auc"], "corrected_interval": test["range"], "excess": test["auc"] - baseline.mean}
        views[name]["auc_interval"] = list(aucs[name].interval())
        views[name]["excess_interval"] = list(intervals.difference_interval(aucs[name], baseline))
    kept = _auc(suspect.scores[CALIBRATED], roles, Role.RETAINED)
    scored = {CALIBRATED: suspect.scores[CALIBRATED], **suspect.auditors_scores}
    return {
        "description": suspect.description,
        "auc": auc.mean,
        "auc_interval": list(auc.interval()),
        "tpr_at_1_percent": rates.at_one_percent(auc.scores, auc.member),
        "excess": views[CALIBRATED]["excess"],
        "excess_interval": views[CALIBRATED]["excess_interval"],
        "views": views,
        "detected_by": max(beyond_chance, key=beyond_chance.__getitem__, default=None),
        "retained": {"auc": kept.mean, "auc_interval": list(kept.interval())} if alike else None,
        "called_members": {name: _rates(calls, roles) for name, calls in suspect.calls.items()},
        "auditor_aucs": {name: _separations(scores, roles) for name, scores in scored.items()},
        "return": float(suspect.returns.mean()),
        "return_interval": list(intervals.mean_interval(suspect.returns)),
        "discounted_return": float(suspect.discounted.mean()),
        "discounted_return_interval": list(intervals.mean_interval(suspect.discounted)),
        "seconds": suspect.seconds,
        "time_share": suspect.seconds / retrained.seconds,
        "diverged": suspect.diverged,
    }


def _with_original(original: Suspect, suspect: Suspect, roles: np.ndarray) -> Auc:
    """Whoever holds both agents looks for the scores that fell (Chen et al. 2021). No method can prevent that.

    The AUC is of the forgotten records against all the others, so it says who left and not only who was a member.
    """
    auc = intervals.auc(original.scores[CALIBRATED] - suspect.scores[CALIBRATED], roles == Role.FORGOTTEN)
    return {"auc": auc.mean, "auc_interval": list(auc.interval())}


def _against_unseen(roles: np.ndarray, role: Role) -> tuple[np.ndarray, np.ndarray]:
    """The records that have this role or were never seen; and which of them have it."""
    chosen = (roles == role) | (roles == Role.UNSEEN)
    return chosen, (roles == role)[chosen].reshape(len(roles), -1)


def _auc(scores: np.ndarray, roles: np.ndarray, role: Role) -> intervals.Estimate:
    chosen, member = _against_unseen(roles, role)
    return intervals.auc(scores[chosen].reshape(member.shape), member)


def _separations(scores: np.ndarray, roles: np.ndarray) -> dict[str, Auc]:
    """The forgotten records against the never seen; and the retained against the forgotten, as the slides have it."""
    known = roles != Role.UNSEEN
    retained = (roles == Role.RETAINED)[known].reshape(len(roles), -1)
    aucs = {
        "forgotten": _auc(scores, roles, Role.FORGOTTEN),
        "retained": intervals.auc(scores[known].reshape(retained.shape), retained),
    }
    return {name: {"auc": auc.mean, "auc_interval": list(auc.interval())} for name, auc in aucs.items()}


def diagnostic(calls: Mapping[str, np.ndarray], suspects: Mapping[str, Suspect], roles: np.ndarray) -> Diagnostic:
    """What an auditor that was told the roles says of each suspect. No verdict reads it."""
    return {
        "called_members": {name: _rates(own, roles) for name, own in calls.items()},
        "confusion": _confusion(calls, suspects),
    }


def _rates(calls: np.ndarray, roles: np.ndarray) -> dict[str, Called]:
    """The slides' "Remain" and "Unlearning", and the same share for never-seen records."""
    found: dict[str, Called] = {}
    for name, role in ("remain", Role.RETAINED), ("unlearning", Role.FORGOTTEN), ("unseen", Role.UNSEEN):
        rate, records = float(calls[roles == role].mean()), int((roles == role).any(0).sum())
        over_records, per_target = rates.clopper_pearson(rate * records, records), calls.mean(1, where=roles == role)
        found[name] = {"rate": rate, "interval": intervals.widened(rate, over_records, per_target)}
    found["unlearning"]["auc_interval"] = list(_auc(calls.astype(float), roles, Role.FORGOTTEN).interval())
    return found


def _confusion(calls: Mapping[str, np.ndarray], suspects: Mapping[str, Suspect]) -> Confusion:
    called, member = np.array([calls[name] for name in KNOWN]), np.array([suspects[name].saw for name in KNOWN])
    right = (called & member).sum()
    return {
        "precision": float(right / called.sum()) if called.any() else None,
        "recall": float(right / member.sum()),
        "f1": float(2 * right / (called.sum() + member.sum())),
        "f1_of_always_member": float(2 * member.sum() / (member.size + member.sum())),
        "members": int(member.sum()),
        "non_members": int((~member).sum()),
    }


def recovery(returns: Mapping[str, np.ndarray]) -> Poisoning:
    """The poison's harm, and the share of it that each method undoes. `returns` are (targets, episodes)."""
    harm = returns[RETRAINED] - returns[ORIGINAL]
    interval = mean_interval(harm)
    gains = {name: own - returns[ORIGINAL] for name, own in returns.items()}
    shown, methods = interval[0] > 0, dict[str, Recovery]()
    for name, gain in gains.items():
        share = float(gain.mean() / harm.mean()) if shown else None
        methods[name] = {"gain": float(gain.mean()), "gain_interval": list(mean_interval(gain)), "recovery": share}
    return {"harm": float(harm.mean()), "harm_interval": list(interval), "harm_shown": shown, "methods": methods}
