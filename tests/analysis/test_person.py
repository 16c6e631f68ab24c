"""The verdict on one person, on simulated scores. Each person has a habit that shows whether or not they were seen."""

import numpy as np
import pytest

from vestige_analysis.evidence import DeletionEvidence
from vestige_analysis.evidence.person import Person, person_findings
from vestige_analysis.verdicts.deletion import judge_deletion

TESTS = ("action", "habit", "value")


def judged(rng, leak=2.0, left=0.0, own_left=None, owners=300, tried=True, members=None, obstacle=None):
    habit, own = rng.normal(size=owners), rng.normal()

    def scores(shift, who=habit):
        return (who + rng.normal(size=np.shape(who))) / np.sqrt(2) + shift

    shifts = {"before": leak, "after": left} if tried else {"before": leak}
    trial = {
        f"{stage}/{side}/{test}": scores(shift * (side == "removed" and test != "value"))
        for stage, shift in shifts.items()
        for side in ("removed", "unseen")
        for test in TESTS
    }
    shifts = {"before": leak, "after": left if own_left is None else own_left}
    person = {
        stage: {test: scores(shift * (test != "value"), own) for test in TESTS} for stage, shift in shifts.items()
    }
    stay = {test: scores(leak if members is None else members, habit[:150]) for test in TESTS}
    findings = person_findings(Person(person, stay, trial))
    return *judge_deletion(DeletionEvidence(obstacle=obstacle, person=findings)), findings


def verdicts(trials=40, **case):
    rng = np.random.default_rng(0)
    return [judged(rng, **case)[0] for _ in range(trials)]


def test_a_real_removal_is_mostly_cleared_and_the_trials_interval_covers():
    rng = np.random.default_rng(0)
    each = [judged(rng) for _ in range(200)]
    found = [verdict for verdict, _, _ in each]
    assert (found.count("not-detectable") > 160, found.count("still-detectable") < 16) == (True, True)
    ranges = np.array([evidence["trial"]["after"]["auc_interval"] for _, _, evidence in each])
    assert ((ranges[:, 0] <= 0.5) & (ranges[:, 1] >= 0.5)).mean() >= 0.95
    places = np.array([evidence["after"]["percentile"] for _, _, evidence in each])
    assert ((places > 0.05) & (places < 0.95)).mean() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "case",
    [
        {"left": 2.0},  # unchanged
        {"leak": 0.3, "left": 0.3},  # unchanged, with an AUC within the margin to begin with
        {"leak": 0.4, "left": 0.25},  # a weak trace, made a little weaker
        {"left": 0.4},
        {"left": -0.5},  # overshot
        {"own_left": 5.0},  # it works on everyone but this person
        {"leak": 0.0},
        {"owners": 30},
        {"members": -0.2},  # the original is not like the stand-ins
        {"tried": False},
        {"obstacle": "It is broken."},
    ],
    ids=str,
)
def test_what_must_never_pass(case):
    assert "not-detectable" not in verdicts(**case)
