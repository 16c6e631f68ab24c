"""The verdict on the deletion of one person. docs/forget.md has the method.

Their few episodes give no AUC. They give one score, whose place among those of people who were never seen can be told.
Whether the method works is told by a trial on stand-in owners of the same log.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vestige_analysis.results import Fields
from vestige_analysis.stats import intervals
from vestige_analysis.verdicts.deletion import MARGIN, against_unseen
from vestige_analysis.verdicts.release import FALSE_ALARMS

Arrays = Mapping[str, np.ndarray]
STAGES = ("before", "after")
OF_THE_POLICY = ("action", "habit")  # an AUC is taken in whichever of these tests shows the original best
LEFT_AT_MOST = 0.5  # of the stand-in originals' excess AUC, so that a weak trace cannot pass by being weak
SUSPICIOUS = 0.95  # a place among the never seen that prevents `not-detectable`
OWNERS_NEEDED = 100  # with fewer, the interval of the trial's AUC is nearly as wide as the margin


@dataclass(frozen=True, eq=False)
class Person:
    scores: Mapping[str, Mapping[str, float]]  # by stage and test
    members: Arrays  # by test: the scores that the original gives to people who stay
    trial: Arrays  # by "stage/side/test", where the side is "removed" or "unseen". Without a method, only "before"


def judge_trial(trial: Arrays) -> Fields:
    """The AUC of removed against never-seen stand-in owners, before and after the method."""
    tests = [name.rpartition("/")[2] for name in sorted(trial) if name.startswith("before/unseen/")]

    def auc(stage: str, test: str) -> intervals.Estimate:
        return _auc(trial[f"{stage}/removed/{test}"], trial[f"{stage}/unseen/{test}"])

    view = max(OF_THE_POLICY, key=lambda test: auc("before", test).mean)
    before = auc("before", view)
    found: Fields = {
        "owners": len(trial[f"before/unseen/{view}"]),
        "tests": tests,
        "view": view,
        "before": _row(before),
    }
    found["original_detected"] = before.interval(1 - FALSE_ALARMS / len(OF_THE_POLICY))[0] > 0.5
    found["margin"] = min(MARGIN, max(LEFT_AT_MOST * (before.mean - 0.5), 0))
    if f"after/unseen/{view}" not in trial:
        return found | {"after": None, "detected_by": None, "cleared": False}
    after = against_unseen({test: auc("after", test) for test in tests})
    found["after"] = _row(auc("after", view))
    found["detected_by"] = next((test for test, row in after.items() if row["detected"]), None)
    close = max(abs(end - 0.5) for end in found["after"]["auc_interval"]) <= found["margin"]
    return found | {"cleared": bool(found["original_detected"] and close and not found["detected_by"])}


def judge_person(person: Person, obstacle: str | None) -> tuple[str, str, Fields]:
    """The verdict, its reason and the evidence. `obstacle` is another reason why finding nothing is not enough."""
    trial = judge_trial(person.trial)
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
    control = _row(_auc(person.members[view], unseen("before", view)))
    found = {stage: places[stage][view] for stage in STAGES} | {"places": places, "members": control, "trial": trial}
    found["never_seen"] = {stage: np.percentile(unseen(stage, view), range(101)).round(2).tolist() for stage in STAGES}
    return *_verdict(found, odd, obstacle), found


def _verdict(found: Fields, odd: list[str], obstacle: str | None) -> tuple[str, str]:
    trial, place = found["trial"], found["after"]["percentile"]
    if odd:
        return "still-detectable", f"In the {odd[0]} test, the person still stands out from people who were never seen."
    if trial["detected_by"]:
        return "still-detectable", (
            f"The method does not work on this log: after it, the {trial['detected_by']} test still tells stand-in "
            "owners who were removed from ones who were never seen."
        )
    doubts = {
        "The person does not stand out, but that alone is weak evidence, and no ledger names a method that could be "
        "tried on stand-in owners.": not trial["after"],
        "Even before the method, stand-in owners cannot be told from people who were never seen, so finding nothing "
        "afterwards shows nothing.": not trial["original_detected"],
        "The original does not show the people who stay, though the stand-in agents show theirs. It may have been "
        "trained otherwise than they were.": found["members"]["auc_interval"][0] <= 0.5,
        str(obstacle): bool(obstacle),
        f"On {trial['owners']:,} stand-in owners, the method cannot be shown to bring the AUC within "
        f"{trial['margin']:.2f} of 0.5. A log with more owners would narrow that.": not trial["cleared"],
        f"The method works on stand-in owners, but this person still scores above {place:.0%} of people who were never "
        "seen. One in twenty does so by chance.": place > SUSPICIOUS,
    }
    for doubt in filter(doubts.get, doubts):
        return "inconclusive", doubt
    return "not-detectable", (
        "The person now scores like people who were never seen, the same method leaves no detectable trace of "
        f"{trial['owners']:,} stand-in owners, and the agent still works."
    )


def _auc(members: np.ndarray, others: np.ndarray) -> intervals.Estimate:
    scores = np.concatenate([members, others])[None]
    return intervals.auc(scores, np.arange(scores.size)[None] < len(members))


def _row(auc: intervals.Estimate) -> Fields:
    return {"auc": auc.mean, "auc_interval": list(auc.interval())}


def _place(score: float, unseen: np.ndarray) -> Fields:
    """A rank test, which holds if the person is exchangeable with the stand-in owners."""
    above, below = (float((1 + side.sum()) / (1 + len(unseen))) for side in (unseen >= score, unseen <= score))
    percentile = float((np.sign(score - unseen).mean() + 1) / 2)
    return {"score": score, "percentile": percentile, "p_above": above, "p_below": below}
