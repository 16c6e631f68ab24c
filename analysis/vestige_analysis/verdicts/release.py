"""The verdict on releasing an agent: do the attacks' scores tell its members from other records?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from vestige_analysis.results import Fields, ReleaseFindings
from vestige_analysis.signals import Access, Scores, within
from vestige_analysis.stats import epsilon, intervals, rates
from vestige_analysis.stats.rates import cross_fitted_calls

FALSE_ALARMS = 0.05
TOLERATED_AUC = 0.6
BINS = 10
USUAL_DELTA = 1e-5
RELEASES: dict[str, Access] = {
    "weights": "weights",
    "critic": "values",
    "policy": "probabilities",
    "behaviour": "actions",
}


def judge_release(
    scores: Mapping[str, Scores],
    member: np.ndarray,
    tolerated_auc: float = TOLERATED_AUC,
    *,
    doubt: str | None = None,
    fair_coins: bool = False,
    delta: float = 0,
    access: Access = "values",
    noun: str = "record",
) -> ReleaseFindings:
    """Aggregate findings that name no record. `doubt` is a reason why no verdict can be given.

    `access` is the most that the agent shows: a release beyond it is not judged.
    """
    corrected_level = 1 - FALSE_ALARMS / len(scores)  # Bonferroni: any attack may raise the alarm
    attacks = {name: _measure(attack, member, corrected_level) for name, attack in scores.items()}
    declared = all(attack.needs for attack in scores.values())
    judged = _judge(attacks, tolerated_auc, doubt)
    releases = {name: level for name, level in RELEASES.items() if declared and within(level, access)}
    sample = {"targets": len(member), "records": member.shape[1], "lowest_fpr": rates.lowest_rate(member)}
    return {
        "verdict": judged["verdict"],
        "reason": judged["reason"],
        "strongest": judged["strongest"],
        "noun": noun,
        "release": {name: _release(attacks, level, tolerated_auc, doubt) for name, level in releases.items()} or None,
        "detectable_auc": intervals.detectable_auc(member, corrected_level),
        "epsilon_lower_bound": epsilon.strongest_bound(scores, member, delta, FALSE_ALARMS) if fair_coins else None,
        "sample": sample | {"members": int(member.sum()), "non_members": int((~member).sum())},
        "attacks": attacks,
    }


def with_canaries(
    findings: ReleaseFindings, scores: Mapping[str, Scores], member: np.ndarray, count: int
) -> ReleaseFindings:
    """The first `count` records were made unusual. A mean over all can hide that those are revealed."""
    mixed = member[:, :count].any(1) & ~member[:, :count].all(1)  # a target needs some of them on each side
    if not mixed.any():
        return findings
    planted = {name: replace(one, values=one.values[mixed, :count]) for name, one in scores.items()}
    attacks = {
        name: _measure(one, member[mixed, :count], 1 - FALSE_ALARMS / len(scores)) for name, one in planted.items()
    }
    judged = _judge(attacks, TOLERATED_AUC, None)
    aucs = {name: {key: one[key] for key in ("auc", "auc_interval")} for name, one in attacks.items()}
    findings = {**findings, "canaries": {"records": count, **judged, "attacks": aucs}}
    if whole := findings["epsilon_lower_bound"]:  # so a fair coin decided each membership
        findings["canaries"]["epsilon"] = _one_run(scores, member[:, :count], whole["delta"] or USUAL_DELTA)
    if judged["verdict"] == "leaks":
        reason = (
            f"No leak was detected on average, but {judged['strongest']} has an AUC of "
            f"{attacks[judged['strongest']]['auc']:.2f} on the unusual records that were planted."
        )
        for one in cast(Fields, findings), *(findings["release"] or {}).values():
            one |= {"verdict": "inconclusive", "reason": reason} if one["verdict"] == "no-leak-detected" else {}
    return findings


def _one_run(scores: Mapping[str, Scores], member: np.ndarray, delta: float) -> Fields:
    """For each target by itself, the bounds on ε that its planted records give."""
    alone = [
        {name: Scores(one.values[[n], : member.shape[1]]) for name, one in scores.items()} for n in range(len(member))
    ]
    return {"delta": delta} | {
        name: [
            epsilon.strongest_bound(own, side[None], delta, FALSE_ALARMS, gaussian)["epsilon"]
            for own, side in zip(alone, member, strict=True)
        ]
        for name, gaussian in (("any_training", False), ("gaussian", True))
    }


def possible_auc(attacks: Fields) -> float:
    """The largest AUC that is not ruled out. An attack that is reliably wrong works too, turned around."""
    return max(max(1 - low, high) for low, high in (attack["corrected_interval"] for attack in attacks.values()))


def _release(attacks: Fields, access: Access, tolerated_auc: float, doubt: str | None) -> Fields:
    """The verdict for someone who has this access and no more."""
    possible = {name: attack for name, attack in attacks.items() if within(attack["needs"], access)}
    judged = _judge(possible, tolerated_auc, doubt) if possible else {"verdict": None, "strongest": None}
    if judged["verdict"] != "leaks" and all(attack["needs"] != access for attack in possible.values()):
        return judged | {"verdict": "inconclusive", "reason": f"No attack that reads {access} was run."}
    return judged


def _judge(attacks: Fields, tolerated_auc: float, doubt: str | None) -> Fields:
    strongest = max(attacks, key=lambda name: attacks[name]["corrected_interval"][0])
    verdict, reason = ("inconclusive", doubt) if doubt else _verdict(attacks, strongest, tolerated_auc)
    return {"verdict": verdict, "reason": reason, "strongest": strongest}


def _verdict(attacks: Fields, strongest: str, tolerated_auc: float) -> tuple[str, str]:
    ranges = {name: attack["corrected_interval"] for name, attack in attacks.items()}
    if ranges[strongest][0] > 0.5:
        return "leaks", (
            f"Shown one record that the agent trained on and one that it did not, {strongest} picks the right one "
            f"{attacks[strongest]['auc']:.0%} of the time. Guessing would get 50%."
        )
    if (possible := possible_auc(attacks)) < tolerated_auc:
        return "no-leak-detected", (
            f"No attack did clearly better than chance, and an AUC above {possible:.2f} is ruled out for each. "
            "A smaller leak, or one that these attacks miss, may remain."
        )
    if backwards := [name for name, (_, high) in ranges.items() if high < 0.5]:
        return "inconclusive", (
            f"{backwards[0]} scores non-members above members, so turned around it might work. "
            "A higher score must mean a likelier member."
        )
    return "inconclusive", (
        f"No attack did clearly better than chance, but the sample cannot rule out an AUC of up to {possible:.2f}. "
        "More records, or more targets in a study, would narrow that."
    )


def _measure(scores: Scores, member: np.ndarray, corrected_level: float) -> Fields:
    values = scores.values
    called = cross_fitted_calls(values, member) if scores.threshold is None else values > scores.threshold
    auc, accuracy = intervals.auc(values, member), intervals.balanced_accuracy(called, member)
    edges = np.linspace(values.min(), values.max(), BINS + 1)
    inside, outside = (np.histogram(values[side], edges)[0].tolist() for side in (member, ~member))
    return {
        "needs": scores.needs,
        "description": scores.description,
        "auc": auc.mean,
        "auc_spread": auc.spread,
        "auc_interval": list(auc.interval()),
        "corrected_interval": list(auc.interval(corrected_level)),
        "accuracy": accuracy.mean,
        "accuracy_spread": accuracy.spread,
        "accuracy_interval": list(accuracy.interval()),
        "threshold": scores.threshold,
        "tpr_at_fpr": rates.at_low_rates(values, member),
        "tpr_at_1_percent": rates.at_one_percent(values, member),
        "roc": rates.curve(values, member),
        "histogram": {"edges": edges.tolist(), "members": inside, "non_members": outside},
    }
