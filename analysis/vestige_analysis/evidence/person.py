"""The evidence on the deletion of one person. docs/deletion-evidence.md has the method.

Their few episodes give no AUC. They give one score, whose place among those of people who were never seen can be told.
Whether the method works is told by a trial on stand-in owners of the same log.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vestige_analysis.evidence import FALSE_ALARMS, MARGIN
from vestige_analysis.evidence.removed import against_unseen
from vestige_analysis.results import Auc
from vestige_analysis.results.deletion import PersonFindings, Place, TrialFindings
from vestige_analysis.stats import intervals

Arrays = Mapping[str, np.ndarray]
STAGES = ("before", "after")
OF_THE_POLICY = ("action", "habit")  # an AUC is taken in whichever of these tests shows the original best
LEFT_AT_MOST = 0.5  # of the stand-in originals' excess AUC, so that a weak trace cannot pass by being weak
OWNERS_NEEDED = 100  # with fewer, the interval of the trial's AUC is nearly as wide as the margin


@dataclass(frozen=True, eq=False)
class Person:
    scores: Mapping[str, Mapping[str, float]]  # by stage and test
    members: Arrays  # by test: the scores that the original gives to people who stay
    trial: Arrays  # by "stage/side/test", where the side is "removed" or "unseen". Without a method, only "before"


def trial_findings(trial: Arrays) -> TrialFindings:
    """The AUC of removed against never-seen stand-in owners, before and after the method."""
    tests = [name.rpartition("/")[2] for name in sorted(trial) if name.startswith("before/unseen/")]

    def auc(stage: str, test: str) -> intervals.Estimate:
        return _auc(trial[f"{stage}/removed/{test}"], trial[f"{stage}/unseen/{test}"])

    view = max(OF_THE_POLICY, key=lambda test: auc("before", test).mean)
    before = auc("before", view)
    found: TrialFindings = {
        "owners": len(trial[f"before/unseen/{view}"]),
        "tests": tests,
        "view": view,
        "before": _row(before),
        "original_detected": before.interval(1 - FALSE_ALARMS / len(OF_THE_POLICY))[0] > 0.5,
        "margin": min(MARGIN, max(LEFT_AT_MOST * (before.mean - 0.5), 0)),
        "after": None,
        "detected_by": None,
        "cleared": False,
    }
    if f"after/unseen/{view}" in trial:
        tested = against_unseen({test: auc("after", test) for test in tests})
        found["after"] = after = _row(auc("after", view))
        found["detected_by"] = next((test for test, row in tested.items() if row["detected"]), None)
        close = max(abs(end - 0.5) for end in after["auc_interval"]) <= found["margin"]
        found["cleared"] = bool(found["original_detected"] and close and not found["detected_by"])
    return found


def person_findings(person: Person) -> PersonFindings:
    trial = trial_findings(person.trial)
    view, tried = trial["view"], trial["after"] is not None
    tests = [test for test in trial["tests"] if test in person.scores["after"]]

    def unseen(stage: str, test: str) -> np.ndarray:
        return person.trial[f"{stage if tried else 'before'}/unseen/{test}"]

    places = {
        stage: {test: _place(person.scores[stage][test], unseen(stage, test)) for test in tests} for stage in STAGES
    }
    least = FALSE_ALARMS / 2 / len(tests)
    # Scores that are too low are a mark of the method, and can be told only where the stand-ins went through it too.
    odd = [
        test for test, own in places["after"].items() if own["p_above"] <= least or (tried and own["p_below"] <= least)
    ]
    percentiles = {stage: np.percentile(unseen(stage, view), range(101)).round(2).tolist() for stage in STAGES}
    return {
        "before": places["before"][view],
        "after": places["after"][view],
        "places": places,
        "members": _row(_auc(person.members[view], unseen("before", view))),
        "trial": trial,
        "never_seen": percentiles,
        "stands_out_in": odd,
    }


def _auc(members: np.ndarray, others: np.ndarray) -> intervals.Estimate:
    scores = np.concatenate([members, others])[None]
    return intervals.auc(scores, np.arange(scores.size)[None] < len(members))


def _row(auc: intervals.Estimate) -> Auc:
    return {"auc": auc.mean, "auc_interval": list(auc.interval())}


def _place(score: float, unseen: np.ndarray) -> Place:
    """A rank test, which holds if the person is exchangeable with the stand-in owners."""
    above, below = (float((1 + side.sum()) / (1 + len(unseen))) for side in (unseen >= score, unseen <= score))
    percentile = float((np.sign(score - unseen).mean() + 1) / 2)
    return {"score": score, "percentile": percentile, "p_above": above, "p_below": below}
