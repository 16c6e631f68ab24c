"""The verdicts, on made-up signals whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from vestige_analysis.attacks import ATTACKS, fingerprints
from vestige_analysis.attacks.calibrated import residual_scores
from vestige_analysis.attacks.trajauditor_released import released_bound, released_trajauditor
from vestige_analysis.signals import Shadow, Signals
from vestige_analysis.stats import intervals
from vestige_analysis.verdicts.unlearning import Role, Suspect, compare_methods, recovery


class World:
    """Trajectories differ far more than training changes them, so only references can show the trace."""

    def __init__(self, each=400, trace=1.5, seed=0):
        self.rng, self.trace = np.random.default_rng(seed), trace
        self.roles = self.rng.permutation(np.repeat(list(Role), each))[None]
        self.nature = self.rng.normal(0, 10, (2, 3 * each))
        self.member = self.rng.permutation(3 * each) % 4 != np.arange(4)[:, None]
        self.references = [Shadow(self.signals(member), member) for member in self.member]
        self.forgotten, self.everything = self.roles[0] == Role.FORGOTTEN, self.roles[0] != Role.UNSEEN
        self.retained = self.everything & ~self.forgotten

    def signals(self, learned, value=0):
        fit, own = self.nature + self.rng.normal(size=self.nature.shape)
        policy, critic = {"action-fit": fit + self.trace * learned}, {"value": own + value}
        return Signals(logged=True, returns=np.zeros((len(fit), 1)), policy=policy, critic=critic)

    def suspect(self, learned, value=0, earns=100, saw=None, **more):
        targets = [self.signals(learned, value)]
        scores = {"calibrated": ATTACKS["calibrated"](self.references, targets, None).values}
        scores |= residual_scores(self.references, targets)
        returns, saw = earns + self.rng.normal(size=(1, 10)), self.everything if saw is None else saw
        return Suspect(scores, {"credulous": self.everything[None]}, returns, returns / 2, 1, saw[None], **more)

    def audit(self, controls=(), **suspects):
        known = {"none": self.suspect(self.everything), "retrain": self.suspect(self.retained, saw=self.retained)}
        return compare_methods(known | suspects, self.roles, controls)


def verdicts(findings):
    return {name: row["verdict"] for name, row in (findings["methods"] | findings["controls"]).items()}


def test_only_a_real_removal_is_cleared():
    world = World()
    kept, forgotten, signs = world.retained, world.forgotten, world.rng.choice([-1, 1], world.roles.size)
    cases = {
        "removes": (world.suspect(kept), "not-detectable", None),
        "shifts_q": (world.suspect(world.everything, value=1000), "still-detectable", "action-fit"),
        "overshoots": (world.suspect(kept - 1.0 * forgotten), "still-detectable", "action-fit"),
        "lowers_q": (world.suspect(kept, value=-2.0 * forgotten), "still-detectable", "value"),
        "scatters_q": (world.suspect(kept, value=3.0 * signs * forgotten), "still-detectable", "unusual"),
        "destroys": (world.suspect(0 * kept, earns=80), "inconclusive", None),
        "diverges": (world.suspect(kept, diverged=True), "inconclusive", None),
    }
    findings = world.audit(**{name: case[0] for name, case in cases.items()})
    expected = {name: case[1] for name, case in cases.items()}
    assert verdicts(findings) == {"none": "still-detectable", "retrain": "exact"} | expected
    for name, (_, _, view) in cases.items():
        assert findings["methods"][name]["detected_by"] in {view, "calibrated" if view == "action-fit" else view}
    assert findings["methods"]["lowers_q"]["auc"] == pytest.approx(0.5, abs=0.06)  # one score alone would be fooled
    assert findings["methods"]["removes"]["retained"]["auc"] > 0.7
    assert findings["methods"]["destroys"]["retained"]["auc"] < 0.6


def test_exact_is_for_agents_that_were_given_no_forgotten_record():
    world = World(each=20)
    one_more = world.retained | (np.arange(60) == np.flatnonzero(world.forgotten)[0])
    assert verdicts(world.audit(retrain=world.suspect(world.retained, saw=one_more)))["retrain"] != "exact"


@pytest.mark.parametrize(
    ("world", "reason"), [({"trace": 0, "seed": 1}, "Even the original"), ({"each": 40}, "the margin is")]
)
def test_an_audit_without_power_clears_nothing(world, reason):
    world = World(**world)
    row = world.audit(removes=world.suspect(world.retained))["methods"]["removes"]
    assert row["verdict"] == "inconclusive"
    assert reason in row["reason"]


def test_a_control_that_passes_withdraws_every_approximate_verdict():
    world = World(each=800)
    findings = world.audit(["fake"], removes=world.suspect(world.retained), fake=world.suspect(world.retained))
    assert findings["failed_controls"] == ["fake"]
    assert [verdicts(findings)[name] for name in ("removes", "retrain")] == ["inconclusive", "exact"]


def test_false_alarms_and_the_difference_interval_keep_their_levels():
    rows = []
    for seed in range(60):
        world = World(each=60, seed=seed)
        rows.append(world.audit(removes=world.suspect(world.retained))["methods"]["removes"])
    assert sum(row["verdict"] == "still-detectable" for row in rows) <= 6
    assert sum(low < 0 < high for row in rows for low, high in [row["excess_interval"]]) >= 53


def test_an_auditor_is_scored_on_known_members_and_non_members():
    findings = World(each=10).audit()  # it calls the retained and the forgotten members of both agents
    assert findings["auditors"]["credulous"] == pytest.approx(
        {
            "precision": 30 / 40,
            "recall": 1,
            "f1": 60 / 70,
            "f1_of_always_member": 2 / 3,
            "members": 30,
            "non_members": 30,
        }
    )
    shares = findings["methods"]["none"]["called_members"]["credulous"]
    assert {name: share["rate"] for name, share in shares.items()} == {"remain": 1, "unlearning": 1, "unseen": 0}


def test_grubbs_bound_is_the_tabled_one_and_keeps_its_level():
    assert fingerprints.grubbs_bound(16, 0.01) == pytest.approx(2.747, abs=1e-3)
    assert fingerprints.grubbs_bound(20, 1e-4 / 2) == pytest.approx(3.54, abs=0.01)
    samples = np.random.default_rng(0).normal(size=(4000, 6))
    alarms = np.mean([fingerprints.is_outlier(row.max(), np.sort(row)[:-1], 0.05) for row in samples])
    assert alarms == pytest.approx(0.05, abs=0.012)
    assert [fingerprints.is_outlier(value, np.ones(5), 1e-4) for value in (0, 1, 2)] == [False, False, True]


def test_the_distance_and_the_windows_match_the_slow_way():
    first, second = np.random.default_rng(0).normal(size=(2, 300))
    assert fingerprints.wasserstein(first, second) == pytest.approx(stats.wasserstein_distance(first, second))
    slow = [sum(0.9 ** (k - t) * first[k] for k in range(t, min(300, (t // 128 + 1) * 128))) for t in range(300)]
    np.testing.assert_allclose(fingerprints.summed(first, 0.9), slow)


def test_the_auditors_reject_just_the_trajectory_whose_values_moved():
    rng, lengths = np.random.default_rng(0), np.array([50, 200, 70])
    suspect, *shadows = rng.normal(size=320) + rng.normal(0, 0.01, (9, 2, 320))
    suspect[:, 50:250] += 5
    assert fingerprints.trajauditor(suspect, np.array(shadows), lengths, 0.99, 1e-4).member.tolist() == [
        True,
        False,
        True,
    ]
    member = np.ones((8, 3), bool)
    shadows[0][:, 50:250], member[0, 1] = suspect[:, 50:250], False  # like the suspect, but never trained on it
    assert fingerprints.orl_auditor(suspect, np.array(shadows), member, lengths, 0.01).member.tolist() == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("shadows", [3, 16])
def test_trajauditor_rejects_an_agent_like_its_shadows_at_its_rate_and_ranks_the_moved_trajectories_last(shadows):
    rng, lengths = np.random.default_rng(0), np.full(3000, 6)
    spread = np.repeat(rng.lognormal(size=len(lengths)), 6)  # agents differ more on some trajectories
    suspect, *tuned = rng.normal(size=lengths.sum()) + spread * rng.normal(0, 0.1, (shadows + 1, 1, lengths.sum()))
    rejected = 1 - fingerprints.trajauditor(suspect, np.array(tuned), lengths, 0.9, 0.05).member.mean()
    assert 0.035 < rejected < 0.065 if shadows > 3 else rejected < 0.05
    suspect[:, :6000] += 0.5 * spread[:6000]
    scores = fingerprints.trajauditor(suspect, np.array(tuned), lengths, 0.9, 0.05).scores
    assert (scores[:1000, None] < scores[1000:]).mean() > 0.9


def test_the_released_trajauditor_rejects_true_members_and_takes_a_shifted_critic_for_forgetting():
    assert released_bound(20) == pytest.approx(1.47, abs=0.005)
    rng, lengths = np.random.default_rng(0), np.full(2000, 100)
    values = 50 * rng.normal(size=lengths.sum()) + rng.normal(size=(21, lengths.sum()))
    retained = np.arange(2000) < 1000
    called = released_trajauditor(values[0], values[0] - 5, values[1:].reshape(5, 4, -1), retained, lengths, 0)
    assert 0.7 < called[retained].mean() < 0.85 and not called[~retained].any()


def test_a_method_that_singles_out_nobody_but_still_knows_their_kind_is_not_cleared():
    world = World()

    def agent(learned, error_on_the_kind, **more):
        errors = np.where(world.roles == Role.RETAINED, 0.2, error_on_the_kind) + world.rng.normal(
            0, 0.01, world.roles.shape
        )
        return world.suspect(learned, action_errors=errors, **more)

    suspects = {"none": agent(world.everything, 0.2), "retrain": agent(world.retained, 0.6, saw=world.retained)}
    suspects |= {"keeps": agent(world.retained, 0.3), "removes": agent(world.retained, 0.59)}
    suspects["shuns"] = agent(world.retained, 0.8)
    found = compare_methods(suspects, world.roles, alike=False)["methods"]
    assert (found["keeps"]["verdict"], found["removes"]["verdict"]) == ("inconclusive", "not-detectable")
    assert "keeps 75% of the original's lead" in found["keeps"]["reason"]
    assert found["shuns"]["verdict"] == "inconclusive" and "behind retraining by 50%" in found["shuns"]["reason"]


def test_recovery_is_a_share_of_a_harm_that_was_shown():
    noise = np.random.default_rng(0).normal(size=(3, 3, 20))
    returns = dict(zip(["none", "retrain", "half"], noise + np.array([40, 100, 70])[:, None, None], strict=True))
    assert recovery(returns)["methods"]["half"]["recovery"] == pytest.approx(0.5, abs=0.02)
    harmless = recovery(returns | {"none": noise[0] + 100})
    assert not harmless["harm_shown"]
    assert harmless["methods"]["half"]["recovery"] is None
    assert intervals.mean_interval(noise[0, :1]) == pytest.approx(
        stats.ttest_1samp(noise[0, 0], 0).confidence_interval()
    )
