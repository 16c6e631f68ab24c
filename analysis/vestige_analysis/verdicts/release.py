"""The verdict on releasing an agent: do the attacks' scores tell its members from other records?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vestige_analysis.evidence import FALSE_ALARMS, ReleaseEvidence
from vestige_analysis.results import Fields
from vestige_analysis.results.release import (
    AttackFindings,
    Curves,
    FurtherTests,
    Gate,
    OneRunBounds,
    Release,
    ReleaseFindings,
    Sample,
    SubgroupFindings,
    Tested,
)
from vestige_analysis.signals import Access, Scores, within
from vestige_analysis.stats import epsilon, intervals, rates
from vestige_analysis.stats.rates import cross_fitted_calls
from vestige_analysis.stats.surest import above_non_members, most_singled_out, surest_guesses
from vestige_analysis.verdicts.leaks import Judge, Outcome, outcomes_in, singled_out, standing_out

BINS = 10
FOR_SUBGROUPS = ("calibrated", "calibrated-policy", "calibrated-behaviour")
USUAL_DELTA = 1e-5
RELEASES: dict[str, Access] = {
    "weights": "weights",
    "critic": "values",
    "policy": "probabilities",
    "behaviour": "actions",
}


def judge_release(evidence: ReleaseEvidence) -> ReleaseFindings:
    """Aggregate findings that name no record."""
    scores, member, canaries, noun = evidence.scores, evidence.member, evidence.canaries, evidence.noun
    single_signals, fair_coins, delta = evidence.single_signals, evidence.fair_coins, evidence.delta
    pooled = evidence.independent or fair_coins
    planted = _planted(scores, member, canaries)
    further = {name: group for name, group in {"single_signals": single_signals, "canaries": planted}.items() if group}
    # Half of the risk goes to the attacks' AUCs. Their surest guesses share the rest with the further groups.
    level, risk = (
        1 - FALSE_ALARMS / len(scores),
        FALSE_ALARMS / 2 / (1 + len(further) + bool(evidence.disclosures) + bool(evidence.subgroups)),
    )
    attacks: dict[str, AttackFindings] = {
        name: {**_tested(attack, member, level, risk / len(scores), pooled), **_curves(attack, member)}
        for name, attack in scores.items()
    }
    sample: Sample = {
        "targets": len(member),
        "records": member.shape[1],
        "lowest_fpr": rates.lowest_rate(member),
        "members": int(member.sum()),
        "non_members": int((~member).sum()),
    }
    sections = {name: _further_tests(group[0], group[1], risk, pooled) for name, group in further.items()}
    if evidence.disclosures:
        sections["disclosures"] = _on_average({own.name: own.scores for own in evidence.disclosures}, member, risk)
    subgroups = _subgroups(evidence, risk)
    outcomes = outcomes_in({"sample": sample, "attacks": attacks, "subgroups": subgroups, **sections})

    judge = Judge(
        evidence.tolerated_auc,
        noun,
        evidence.doubt,
        evidence.unfit,
        evidence.controls,
        evidence.control_auc,
        len(member),
    )
    verdict, reason = judge(outcomes)
    declared = all(attack.needs for attack in scores.values())
    release: dict[str, Release] = {
        name: {**judge.release(outcomes, needs), "strongest": _strongest(outcomes[: len(attacks)], needs)}
        for name, needs in RELEASES.items()
        if declared and within(needs, evidence.access)
    }
    findings: ReleaseFindings = {
        "verdict": verdict,
        "reason": reason + evidence.remark,
        "strongest": str(_strongest(outcomes[: len(attacks)])),
        "noun": noun,
        "doubt": judge.obstacle(outcomes),
        "release": release or None,
        "singled_out": singled_out(outcomes),
        "detectable_auc": intervals.detectable_auc(member, level),
        "epsilon_lower_bound": epsilon.strongest_bound(scores, member, delta, FALSE_ALARMS) if fair_coins else None,
        "sample": sample,
        "attacks": attacks,
    }
    if single_signals:
        findings["single_signals"] = sections["single_signals"]
    if evidence.disclosures:
        findings["disclosures"] = sections["disclosures"]
        _add_disclosures(findings, evidence, judge, {outcome.name: outcome for outcome in outcomes})
    if subgroups:
        findings["subgroups"] = subgroups
    if planted:
        alone = [replace(outcome, planted=False) for outcome in outcomes if outcome.planted]
        verdict, reason = replace(judge, noun=f"planted {noun}")(alone)
        findings["canaries"] = {
            "records": canaries,
            "verdict": verdict,
            "reason": reason,
            "strongest": _strongest(alone),
            **sections["canaries"],
        }
        if fair_coins:
            findings["canaries"]["epsilon"] = _one_run(scores, member[:, :canaries], delta or USUAL_DELTA)
    if evidence.gated:
        allowed = [own for own in outcomes if not own.needs or within(own.needs, evidence.released)]
        findings["gate"] = _gate(judge, allowed)
        if evidence.released != "weights":
            findings["gate"]["release"] = next(name for name, needs in RELEASES.items() if needs == evidence.released)  # type: ignore[index]
    return findings


def _gate(judge: Judge, outcomes: Sequence[Outcome]) -> Gate:
    bound, objections = judge.gate(outcomes)
    passes = f"Every attack's AUC is shown to be under {bound:.2f}, and no few {judge.noun}s stand out from the rest."
    return {
        "max_auc": judge.tolerated_auc,
        "bound": bound,
        "passed": not objections,
        "doubt": judge.obstacle(outcomes),
        "reason": " ".join(objections) or passes,
    }


def _strongest(outcomes: Sequence[Outcome], access: Access | None = None) -> str | None:
    """Of the attacks that this access allows: the one with the surest AUC, unless only surest guesses succeed."""
    allowed = [outcome for outcome in outcomes if not access or (outcome.needs and within(outcome.needs, access))]
    if not allowed:
        return None
    best = max(allowed, key=lambda outcome: outcome.corrected_interval[0])
    sure = [outcome for outcome, test in standing_out(allowed) if test["detected"]]
    return sure[0].name if sure and best.corrected_interval[0] <= 0.5 else best.name


def _planted(scores: Mapping[str, Scores], member: np.ndarray, count: int) -> tuple[Fields, np.ndarray] | None:
    mixed = member[:, :count].any(1) & ~member[:, :count].all(1)  # a target needs some of them on each side
    if not mixed.any():
        return None
    own = {name: replace(attack, values=attack.values[mixed, :count]) for name, attack in scores.items()}
    return own, member[mixed, :count]


def _one_run(scores: Mapping[str, Scores], member: np.ndarray, delta: float) -> OneRunBounds:
    """For each target by itself, the bounds on ε that its planted records give."""
    alone = [
        {name: Scores(attack.values[[target], : member.shape[1]]) for name, attack in scores.items()}
        for target in range(len(member))
    ]

    def bounds(gaussian: bool) -> list[float]:
        each = zip(alone, member, strict=True)
        return [
            epsilon.strongest_bound(own, side[None], delta, FALSE_ALARMS, gaussian)["epsilon"] for own, side in each
        ]

    return {"delta": delta, "any_training": bounds(False), "gaussian": bounds(True)}


def _further_tests(scores: Mapping[str, Scores], member: np.ndarray, risk: float, pooled: bool) -> FurtherTests:
    """The AUCs take half of the risk, which is one end of their intervals, and the surest guesses the other half."""
    each = risk / len(scores)
    attacks = {name: _tested(attack, member, 1 - each, each / 2, pooled) for name, attack in scores.items()}
    return {"members": int(member.sum()), "non_members": int((~member).sum()), "attacks": attacks}


def _on_average(scores: Mapping[str, Scores], member: np.ndarray, risk: float) -> FurtherTests:
    """Only by their AUCs, whose lower ends take all of the risk."""
    attacks = {name: _tested(attack, member, 1 - 2 * risk / len(scores), 0, False) for name, attack in scores.items()}
    return {"members": int(member.sum()), "non_members": int((~member).sum()), "attacks": attacks}


def _add_disclosures(
    findings: ReleaseFindings, evidence: ReleaseEvidence, judge: Judge, outcomes: Mapping[str, Outcome]
) -> None:
    """A column that is inferred from several kinds of answer is reported by the one that shows the most."""
    findings["inference"], surest = {}, lambda own: outcomes[own.name].corrected_interval[0]
    for own in sorted(evidence.disclosures, key=surest):
        verdict = judge([outcomes[own.name]])[0]
        in_a_few = verdict == "no-leak-detected" and own.figures["excess_interval"][0] > 0  # which an AUC hides
        figures: Any = own.figures | {"verdict": "inconclusive" if in_a_few else verdict}
        if own.column is None:
            findings["regurgitation"] = figures
        else:
            findings["inference"][own.column] = figures | {"needs": own.scores.needs}
    columns = dict.fromkeys(own.column for own in evidence.disclosures if own.column is not None)
    findings["inference"] = {column: findings["inference"][column] for column in columns}


def _subgroups(evidence: ReleaseEvidence, risk: float) -> list[SubgroupFindings]:
    """Each one's members against its own non-members. The attack is chosen beforehand, and not by how well it does."""
    if not evidence.subgroups:
        return []
    name = next(
        name
        for name in (*FOR_SUBGROUPS, *evidence.scores)
        if name in evidence.scores and within(evidence.scores[name].needs or "actions", evidence.released)
    )
    scores, member = evidence.scores[name], evidence.member
    exposed = above_non_members(scores.values[0], member[0], int(0.01 * (~member).sum()))
    rows: list[SubgroupFindings] = []
    for number, group in enumerate(evidence.subgroups):
        own, inside = replace(scores, values=scores.values[:, group.records]), member[:, group.records]
        tested = _tested(own, inside, 1 - 2 * risk / len(evidence.subgroups), 0, False)
        rows.append(
            {
                **tested,
                "column": group.column,
                "number": number,
                "attack": name,
                "members": int(inside.sum()),
                "non_members": int((~inside).sum()),
                "found": int(exposed[group.records].sum()),
            }
        )
    return sorted(rows, key=lambda row: -row["corrected_interval"][0])


def _tested(scores: Scores, member: np.ndarray, corrected_level: float, surest_risk: float, pooled: bool) -> Tested:
    auc = intervals.auc(scores.values, member)
    return {
        "needs": scores.needs,
        "description": scores.description,
        "auc": auc.mean,
        "auc_spread": auc.spread,
        "auc_interval": list(auc.interval()),
        "corrected_interval": list(auc.interval(corrected_level)),
        "surest": surest_guesses(scores.values, member, surest_risk, pooled) if surest_risk else [],
        "singled_out": most_singled_out(scores.values, member) if surest_risk else 0,
    }


def _curves(scores: Scores, member: np.ndarray) -> Curves:
    values = scores.values
    called = cross_fitted_calls(values, member) if scores.threshold is None else values > scores.threshold
    accuracy = intervals.balanced_accuracy(called, member)
    edges = np.linspace(values.min(), values.max(), BINS + 1)
    inside, outside = (np.histogram(values[side], edges)[0].tolist() for side in (member, ~member))
    return {
        "accuracy": accuracy.mean,
        "accuracy_spread": accuracy.spread,
        "accuracy_interval": list(accuracy.interval()),
        "threshold": scores.threshold,
        "tpr_at_fpr": rates.at_low_rates(values, member),
        "tpr_at_1_percent": rates.at_one_percent(values, member),
        "roc": rates.curve(values, member),
        "histogram": {"edges": edges.tolist(), "members": inside, "non_members": outside},
    }
