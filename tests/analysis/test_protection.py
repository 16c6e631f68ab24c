"""The verdicts of `protect`, of planted records and of removed maps, by simulation."""

import numpy as np
import pytest
from scipy import stats

from analysis_cases import judged_release
from vestige_analysis.evidence import Evidence
from vestige_analysis.evidence.maps import map_evidence
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.verdicts import protection
from vestige_analysis.verdicts.deletion import judge_deletion


def scored(rng, aucs, members=40, pool=240):
    member = np.array([rng.permutation(pool) < members for _ in aucs])
    shifts = np.sqrt(2) * stats.norm.ppf(aucs)[:, None]
    return {
        "attack": Scores(rng.normal(size=pool) * 0.6 + rng.normal(size=member.shape) * 0.8 + shifts * member, 0.0)
    }, member


def gate_of(rng, own, replicas, doubt=None, learned=True):
    scores, member = scored(rng, [own, *[replicas] * 8])
    after = judged_release({"attack": Scores(scores["attack"].values[:1], 0.0)}, member[:1], doubt=doubt, gated=True)
    pooled = judged_release(scores, member, independent=True, gated=True) if protection.undecided(after) else None
    return protection.gate("remix", after, pooled, None, learned)


@pytest.mark.parametrize(
    ("own", "replicas", "low", "high"), [(0.5, 0.5, 0.8, 1), (0.6, 0.6, 0, 0.06), (0.72, 0.5, 0, 0.04)]
)
def test_the_gate_passes_a_clean_method_and_seldom_a_leak(own, replicas, low, high):
    rng = np.random.default_rng(0)
    assert low <= np.mean([gate_of(rng, own, replicas)["passed"] for _ in range(50)]) <= high


def test_replicas_clear_no_agent_whose_audit_is_in_doubt_or_that_did_not_learn():
    gates = [gate_of(np.random.default_rng(0), 0.5, 0.5, **how) for how in ({}, {"doubt": "Why."}, {"learned": False})]
    assert [(one["passed"], bool(one["advice"])) for one in gates] == [(True, False), (False, True), (False, True)]


def test_planted_records_that_are_revealed_are_a_leak():
    scores, member = scored(np.random.default_rng(1), [0.5] * 6, 200, 400)
    assert judged_release(scores, member, canaries=12)["verdict"] == "no-leak-detected"
    scores["attack"].values[:, :12] += 3 * member[:, :12]
    found = judged_release(scores, member, canaries=12)
    assert (found["verdict"], found["canaries"]["verdict"]) == ("leaks", "leaks")


def test_removed_maps_are_detected_where_they_left_a_trace_and_seldom_where_they_are_only_unusual():
    rng, places = np.random.default_rng(0), np.arange(320)
    removed, retained = places < 100, places >= 300
    ease = rng.normal(size=320) + 2 * removed

    def agent(trace=0.0):
        returns = 9 + ease[:, None] + rng.normal(size=(320, 2)) * (1 + removed[:, None]) + trace * removed[:, None]
        steps = np.zeros(640, int)
        return Signals(returns=returns, lengths=np.ones((320, 2), int), views=steps, actions=steps, rewards=steps)

    def verdicts(before, after):
        tried = ({"original": agent(before), "unlearned": agent(after)} for _ in range(20))
        found = (Evidence(suspects, {str(n): Shadow(agent(), retained) for n in range(6)}, {}) for suspects in tried)
        return [judge_deletion(map_evidence(evidence, removed, retained))[0] for evidence in found]

    assert verdicts(3, 0).count("not-detectable") >= 3
    assert verdicts(3, 0).count("still-detectable") <= 2
    assert verdicts(3, 1).count("not-detectable") == 0
    assert verdicts(0, 0).count("not-detectable") <= 1
