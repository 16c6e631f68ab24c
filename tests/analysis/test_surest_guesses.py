"""A verdict speaks for the most exposed members too. Its error rates are checked by simulation."""

from itertools import combinations

import numpy as np
import pytest

from analysis_cases import judged_release
from vestige_analysis.evidence.removed import against_unseen
from vestige_analysis.signals import Scores
from vestige_analysis.stats import intervals
from vestige_analysis.stats.surest import most_singled_out, surest_guesses


def judged(rng, members, others, memorised=0, shift=0.0, attacks=6, seen_by=6, **options):
    """The attacks have half of their noise in common, and only some of them see the memorised members."""
    member, shared = np.arange(members + others)[None] < members, rng.normal(size=members + others)
    scores = {}
    for number in range(attacks):
        values = (shared + rng.normal(size=member.shape)) / np.sqrt(2) + shift * member
        values[:, :memorised] += 8 * (number < seen_by)
        scores[f"attack {number}"] = Scores(values, 0.0, "actions")
    return judged_release(scores, member, gated=True, **options)


@pytest.mark.parametrize("seen_by", [1, 6])
def test_one_percent_of_2500_people_memorised_is_a_leak_and_fails_the_gate(seen_by):
    rng = np.random.default_rng(0)
    found = [judged(rng, 2500, 2500, memorised=25, seen_by=seen_by) for _ in range(20)]
    assert sum(audit["verdict"] == "leaks" and not audit["gate"]["passed"] for audit in found) >= 19
    assert all("singles out" in audit["gate"]["reason"] for audit in found)


@pytest.mark.parametrize(("members", "others"), [(40, 600), (700, 700), (1000, 100)])
@pytest.mark.long
def test_false_alarms_stay_at_five_in_a_hundred_over_all_tests(members, others):
    rng = np.random.default_rng(1)
    assert sum(judged(rng, members, others, attacks=4)["verdict"] == "leaks" for _ in range(200)) <= 10


@pytest.mark.parametrize("pooled", [False, True])
def test_the_p_value_is_the_share_of_all_orders_that_find_as_many(pooled):
    scores = np.arange(9.0)
    orders = np.array([np.isin(scores, chosen) for chosen in combinations(scores, 4)])
    found = np.array([(scores[member] > scores[~member].max()).sum() for member in orders])
    chosen = [orders[found == count][0] for count in (2, 1)]
    (test,) = surest_guesses(np.tile(scores, (2, 1)), np.array(chosen), 0.05, pooled)
    expected = np.mean(np.add.outer(found, found) >= 3) if pooled else 2 * np.mean(found >= 2)
    assert (test["found"], test["p_value"]) == (3, pytest.approx(expected))


def test_equal_scores_single_out_nobody():
    member = np.arange(2000)[None] < 1000
    assert {test["found"] for test in surest_guesses(np.zeros(member.shape), member, 0.05)} == {0}


@pytest.mark.parametrize("others", [100, 5000])
def test_the_limit_on_those_who_could_be_singled_out_holds_19_times_in_20(others):
    rng, member, held = np.random.default_rng(0), np.arange(1000 + others)[None] < 1000, []
    for _ in range(400):
        scores = rng.normal(size=member.shape) + member
        held.append(most_singled_out(scores, member) >= (scores[member] > 3.0903).sum())  # an FPR of 0.1%
    assert np.mean(held) >= 0.93


def test_a_clean_verdict_says_how_many_could_be_singled_out():
    found = judged(np.random.default_rng(0), 2500, 2500)
    assert (found["verdict"], found["gate"]["passed"]) == ("no-leak-detected", True)
    assert f"more than {found['singled_out']['at_most']} of 2,500" in found["reason"]


def test_agents_that_did_not_learn_withhold_only_a_clean_verdict_and_a_difference_without_the_agent_any():
    def verdict(shift, **options):
        return judged(np.random.default_rng(0), 1500, 1500, shift=shift, **options)["verdict"]

    assert [verdict(shift, unfit="Why.") for shift in (0, 2)] == ["inconclusive", "leaks"]
    assert [verdict(shift, doubt="Why.") for shift in (0, 2)] == ["inconclusive", "inconclusive"]


def test_a_few_members_that_stand_out_without_the_agent_are_no_leak_and_no_all_clear():
    member = np.arange(5000)[None] < 2500
    control = np.random.default_rng(1).normal(size=member.shape) + 8 * (np.arange(5000) < 25)
    found = judged(np.random.default_rng(0), 2500, 2500, 25, controls=surest_guesses(control, member, 0.05))
    assert (found["verdict"], found["gate"]["passed"]) == ("inconclusive", False)


@pytest.mark.parametrize(
    ("case", "passed", "said"),
    [
        ({"shift": 0.12}, True, "shown to be under"),
        ({"shift": 0.6}, False, "is not ruled out, and --max-auc is 0.6"),
        ({"unfit": "The shadows are weak."}, False, "The shadows are weak."),
    ],
)
def test_the_gate_gives_the_reason_that_decided_it(case, passed, said):
    gate = judged(np.random.default_rng(0), 2500, 2500, **case)["gate"]
    assert (gate["passed"], said in gate["reason"]) == (passed, True)
    assert ("--max-auc" in gate["reason"]) == (gate["bound"] >= 0.6)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_deletion_that_misses_a_few_is_detected_in_either_direction(sign):
    scores, removed = np.random.default_rng(0).normal(size=(1, 3000)), np.arange(3000)[None] < 1500
    assert not against_unseen({"test": intervals.auc(scores, removed)})["test"]["detected"]
    scores[:, :15] += 8 * sign
    assert against_unseen({"test": intervals.auc(scores, removed)})["test"]["detected"]
