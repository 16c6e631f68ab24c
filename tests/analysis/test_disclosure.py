"""Attribute inference, regurgitation and the most exposed groups: planted leaks are found, and nulls are not."""

import numpy as np
import pytest

from vestige_analysis.attacks import ATTACKS
from vestige_analysis.attacks.by_step import step_scores
from vestige_analysis.evidence import ReleaseEvidence, Subgroup
from vestige_analysis.evidence.disclosure import Column, inferred, regurgitated
from vestige_analysis.reports.findings import ONE_BY_ONE, findings
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.stats import intervals
from vestige_analysis.verdicts.release import judge_release
from vestige_analysis.verdicts.severity import severity

PEOPLE, STEPS = 500, 8
EVERYONE = np.arange(PEOPLE)


def halves(rng, count=4):
    return [side for _ in range(count // 2) for half in [rng.permutation(PEOPLE) % 2 == 0] for side in (half, ~half)]


def judged(seed, recovers=0.0, repeats=0.0, exposed=0.0):
    """Some people are easy for any agent. A leak holds for this share of the members, or shifts one group's scores."""
    rng = np.random.default_rng(seed)
    member, truth, ease = rng.random(PEOPLE) < 0.8, rng.integers(2, size=PEOPLE), rng.beta(2, 2, PEOPLE)
    actions, group = rng.integers(4, size=PEOPLE * STEPS), rng.integers(4, size=PEOPLE)

    def agent(saw):
        right = (rng.random(PEOPLE) < 0.4 + ease / 2) | (saw & (rng.random(PEOPLE) < recovers))
        fits = np.eye(2)[np.where(right, truth, 1 - truth)]
        same = rng.random((2, PEOPLE, STEPS)) < np.array([ease, saw * repeats])[..., None]
        chosen = np.where(same.any(0).ravel(), actions, (actions + 1) % 4)[:, None]
        lengths = np.full((PEOPLE, 1), STEPS)
        return Signals(lengths=lengths, actions=actions, chosen=chosen, candidates={"actions 0": fits})

    target, shadows = agent(member), [Shadow(agent(saw), saw) for saw in halves(rng)]
    column = Column("sex", np.arange(2), 0, truth, EVERYONE, EVERYONE)
    scores = rng.normal(size=PEOPLE) + exposed * member * (group == 0)
    evidence = ReleaseEvidence(
        {"calibrated": Scores(scores[None], None, "actions")},
        member[None],
        0.65,
        disclosures=[
            *inferred(0, column, target, shadows, member, EVERYONE),
            regurgitated(target, shadows, member, EVERYONE),
        ],
        subgroups=[Subgroup("ward", str(number), group == number) for number in range(4)],
        gated=True,
    )
    return judge_release(evidence)


@pytest.mark.parametrize(
    ("planted", "found"),
    [
        ({"recovers": 0.8}, lambda results: results["inference"]["sex"]["verdict"] == "leaks"),
        ({"repeats": 0.25}, lambda results: results["regurgitation"]["verdict"] == "leaks"),
        (
            {"exposed": 2},
            lambda results: (top := results["subgroups"][0])["number"] == 0 and top["corrected_interval"][0] > 0.5,
        ),
    ],
    ids=["a column", "decisions", "a group"],
)
def test_a_planted_leak_is_found_nine_times_in_ten_and_decides_the_verdict(planted, found):
    each = [judged(seed, **planted) for seed in range(30)]
    assert sum(found(own) and own["verdict"] == "leaks" and not own["gate"]["passed"] for own in each) >= 27


def test_ordinary_correlation_raises_few_alarms_and_its_intervals_cover_no_excess():
    each = [judged(seed) for seed in range(1000, 1200)]
    assert np.mean([own["inference"]["sex"]["right"]["non_members"] for own in each]) > 0.6
    assert sum(own["verdict"] == "leaks" for own in each) <= 10
    for found in [own["inference"]["sex"] for own in each], [own["regurgitation"] for own in each]:
        assert np.mean([own["excess_interval"][0] <= 0 <= own["excess_interval"][1] for own in found]) > 0.91


def test_a_leak_is_given_as_a_count_only_if_the_total_excess_is_clear():
    results = judged(0, recovers=0.8, repeats=0.25)
    assert sum("That is about" in line for line in findings(results)) == 2
    for own in results["inference"]["sex"], results["regurgitation"]:
        own |= {"excess": -0.01, "excess_interval": [-0.03, 0.01]}
    assert sum(line.endswith(ONE_BY_ONE) and "That is about" not in line for line in findings(results)) == 2


def test_a_columns_excess_raises_the_grade_only_if_it_is_clear():
    results = judged(0) | {"verdict": "leaks"}
    for low, grade in (0.2, "grave"), (-0.1, "slight"):
        results["inference"]["sex"] |= {"verdict": "leaks", "excess": 0.3, "excess_interval": [low, 0.6 - low]}
        assert severity(results) == grade


def test_the_excess_counts_the_planted_decisions():
    """Half of the decisions are not predictable, and a quarter of those are repeated."""
    assert np.mean([judged(seed, repeats=0.25)["regurgitation"]["excess"] for seed in range(10)]) == pytest.approx(
        0.125, abs=0.015
    )


@pytest.mark.parametrize(("shift", "grade"), [(0, None), (0.2, "slight"), (0.6, "moderate"), (3, "grave")])
def test_a_leak_is_graded(shift, grade):
    rng = np.random.default_rng(0)
    member = np.arange(6000) % 2 == 0
    scores = rng.uniform(size=6000) if not shift else np.minimum(rng.normal(size=6000) + shift * member, 1.5)
    assert severity(judge_release(ReleaseEvidence({"calibrated": Scores(scores[None])}, member[None], 0.6))) == grade


def logged_agents(seed, by_step=1.0, by_signal=0.0):
    """Only the hard steps of a member fit better. A further signal may leak too."""
    rng = np.random.default_rng(seed)
    hard = rng.random(PEOPLE * STEPS) < 0.2
    fixed = {"logged": True, "returns": np.zeros((PEOPLE, 1)), "lengths": np.full((PEOPLE, 1), STEPS)}
    fixed |= {"actions": np.zeros(len(hard), int), "chosen": np.zeros((len(hard), 1), int)}

    def agent(saw):
        log_probs = -1 - hard * (2 - by_step * np.repeat(saw, STEPS)) + 0.6 * rng.normal(size=len(hard))
        policy = {"log_prob": log_probs.reshape(PEOPLE, -1).mean(1), "own": rng.normal(size=PEOPLE) + by_signal * saw}
        return Signals(**fixed, log_probs=log_probs, policy=policy, probabilities=np.zeros((len(hard), 2)))

    member = rng.random(PEOPLE) < 0.8
    return [Shadow(agent(saw), saw) for saw in halves(rng, 8)], agent(member), member


@pytest.mark.parametrize(("by_step", "by_signal"), [(1, 0), (0, 1.5), (1, 1.5), (0.3, 3), (3, 0.3)])
def test_the_calibrated_attack_is_no_weaker_than_any_of_its_parts(by_step, by_signal):
    shadows, target, member = logged_agents(0, by_step, by_signal)
    scores = {
        name: ATTACKS[name](shadows, [target], np.random.default_rng(0)).values
        for name in ("calibrated-policy", "rmia")
    }
    scores |= {"steps": next(step_scores(shadows, [target])).targets, "own": target.policy["own"][None]}
    aucs = {name: intervals.auc(own, member[None]).mean for name, own in scores.items()}
    assert aucs["calibrated-policy"] > max(aucs.values()) - 0.015
    assert by_signal or aucs["calibrated-policy"] > aucs["rmia"] + 0.05


def test_shadows_that_never_saw_a_record_still_score_it():
    shadows, target, member = logged_agents(1)
    first = EVERYONE < 200
    fresh = logged_agents(1, by_step=0)[0]
    on_first = np.repeat(first, STEPS)
    for shadow, other in zip(shadows, fresh, strict=True):
        shadow.signals.log_probs[on_first], shadow.member[first] = other.signals.log_probs[on_first], False
    assert intervals.auc(next(step_scores(shadows, [target])).targets[:, first], member[None, first]).mean > 0.8
