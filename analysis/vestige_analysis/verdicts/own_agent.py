"""The verdict on one agent whose members and non-members a user has listed, with the controls that such lists need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from vestige_analysis.results import AuditFindings, Fields, GatedFindings, ReleaseFindings
from vestige_analysis.signals import Access, Scores, Shadow, Signals
from vestige_analysis.stats.controls import agent_free_control, owner_means
from vestige_analysis.verdicts.release import TOLERATED_AUC, judge_release, possible_auc


@dataclass(frozen=True, eq=False)
class Sample:
    """A row for each record. The records of one unit, such as an owner, are all members or all not."""

    member: np.ndarray
    unit: np.ndarray
    features: np.ndarray
    noun: str  # for a unit

    @property
    def inside(self) -> np.ndarray:
        return self.means(self.member[None])[0] == 1

    def means(self, rows: np.ndarray) -> np.ndarray:
        return owner_means(rows, self.unit)


def judge_own_agent(
    scores: Mapping[str, Scores],
    sample: Sample,
    access: Access,
    max_auc: float | None,
    doubt: str | None,
    unfit: str | None,
) -> GatedFindings:
    """`max_auc` is the leak that the gate must exclude. With a `doubt` nothing is shown, and if `unfit` only a leak."""

    def audited(doubt: str | None) -> ReleaseFindings:
        tolerated = max_auc or TOLERATED_AUC
        return judge_release(scores, sample.inside[None], tolerated, doubt=doubt, access=access, noun=sample.noun)

    findings = audited(doubt)
    # A leak is a leak, however badly the agent plays. Finding none, or a small one, says little if it was fed wrongly.
    if unfit and not doubt and findings["verdict"] != "leaks":
        findings = audited(unfit)
    for judged in (findings["release"] or {}).values() if unfit else ():
        if judged["verdict"] == "no-leak-detected":
            judged |= {"verdict": "inconclusive", "reason": unfit}
    bound = possible_auc(findings["attacks"])
    passed = max_auc and bound < max_auc and not (doubt or unfit)
    gate = {"max_auc": max_auc, "bound": bound, "passed": bool(passed), "doubt": doubt or unfit}
    return {**findings, "gate": gate if max_auc else None}


def judge_played(
    scores: Mapping[str, Scores],
    sample: Sample,
    target: Signals,
    shadows: Sequence[Shadow],
    random_returns: np.ndarray,
    max_auc: float | None,
    unchecked: str | None,
) -> AuditFindings:
    """For an agent that played its records. `unchecked` says why it may be fed wrongly."""
    control, doubt = agent_free_control(sample.means(sample.features.T).T, sample.inside[None])
    unfit = _unfit(target, shadows, sample.member, random_returns) or unchecked
    on_their_own = [one.signals.returns[one.member].mean() for one in shadows]
    utility: Fields = {
        "member_return": float(target.returns[sample.member].mean()),
        "non_member_return": float(target.returns[~sample.member].mean()),
        "random_return": float(random_returns[sample.member].mean()),
        "shadow_return": float(np.mean(on_their_own)) if shadows else None,
    }
    findings = judge_own_agent(scores, sample, target.access, max_auc, doubt, unfit)
    return {**findings, "agent_free_control": control, "utility": utility}


def _unfit(target: Signals, shadows: Sequence[Shadow], member: np.ndarray, random_returns: np.ndarray) -> str | None:
    if not _learned(target, member, random_returns):
        return (
            "On the listed members the agent does no better than random actions, so the attacks say nothing. Check "
            "first that the list is what it trained on: an agent that learned other seeds or files may fail on these. "
            "If it is, the agent is loaded or fed wrongly, or it did not learn the task."
        )
    if not all(_learned(one.signals, one.member, random_returns) for one in shadows):
        return "A shadow does no better than random actions: check the training function."
    return None


def _learned(signals: Signals, member: np.ndarray, random_returns: np.ndarray) -> bool:
    gain = (signals.returns.mean(1) - random_returns.mean(1))[member]
    return bool(gain.mean() > 2 * (stats.sem(gain) if len(gain) > 1 else 0))
