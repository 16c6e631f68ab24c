"""On synthetic scores, where the truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from analysis_cases import judged_release
from vestige_analysis.signals import Scores
from vestige_analysis.stats import epsilon, intervals, log_controls, rates

TRIALS = 400


def memberships(rng, targets, records):
    return np.array([rng.permutation(records) < records // 2 for _ in range(targets)])


def verdict(rng, shift, records, attacks=3, targets=1, **options):
    member = memberships(rng, targets, records)
    scores = {str(n): Scores(rng.normal(size=member.shape) + shift * member * (n == 0), 0) for n in range(attacks)}
    return judged_release(scores, member, **options)["verdict"]


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_point_estimates_equal_scikit_learns(rows):
    scores, member = (np.array([column]) for column in zip(*rows, (2, True), (3, False), strict=True))
    assert intervals.auc(scores, member).mean == pytest.approx(roc_auc_score(member[0], scores[0]))
    accuracy = intervals.balanced_accuracy(scores > 2, member).mean
    assert accuracy == pytest.approx(balanced_accuracy_score(member[0], scores[0] > 2))
    grid = np.linspace(0, 1, 2001)
    area = np.trapezoid(rates.roc(scores, member, grid), grid)
    assert area == pytest.approx(roc_auc_score(member[0], scores[0]), abs=2e-3)


@pytest.mark.parametrize(
    ("shift", "member_spread", "records"), [(0, 1, 80), (1, 1, 80), (3, 1, 80), (1, 0.05, 80), (1, 1, 16)]
)
def test_intervals_cover_the_truth(shift, member_spread, records):
    rng, hits = np.random.default_rng(0), np.zeros(2)
    true_auc = norm.cdf(shift / np.hypot(1, member_spread))
    true_accuracy = (norm.cdf(shift / 2) + norm.cdf(shift / 2 / member_spread)) / 2
    for _ in range(TRIALS):
        member = memberships(rng, 1, records)
        scores = rng.normal(shift * member, np.where(member, member_spread, 1))
        estimates = intervals.auc(scores, member), intervals.balanced_accuracy(scores > shift / 2, member)
        low, high = np.array([estimate.interval() for estimate in estimates]).T
        hits += (low <= [true_auc, true_accuracy]) & (high >= [true_auc, true_accuracy])
    assert (hits / TRIALS >= 0.93).all()


@pytest.mark.parametrize(("target_spread", "record_spread"), [(0, 0), (0.5, 0), (0, 1.5), (0.4, 1)])
def test_intervals_cover_when_targets_differ_and_share_records(target_spread, record_spread):
    rng, hits, widths = np.random.default_rng(1), 0, []
    truth = norm.cdf(1.2 / np.sqrt(2 + target_spread**2 + record_spread**2))
    for _ in range(TRIALS):
        member = memberships(rng, 5, 80)
        shifts = 1.2 + rng.normal(0, target_spread, (5, 1)) + rng.normal(0, record_spread, 80)
        low, high = intervals.auc(rng.normal(shifts * member), member).interval()
        hits += low <= truth <= high
        widths.append(high - low)
    assert hits / TRIALS >= 0.92
    assert np.mean(widths) < 0.25


def test_a_perfect_score_keeps_an_interval():
    member = np.arange(20)[None] < 10
    low, high = intervals.auc(member * 1.0, member).interval()
    assert 0.7 < low < 0.9
    assert high == 1


@pytest.mark.parametrize(("targets", "trials"), [(1, 1000), (3, 500)])
@pytest.mark.long
def test_false_alarms_stay_within_five_percent_over_many_attacks(targets, trials):
    rng = np.random.default_rng(2)
    assert np.mean([verdict(rng, 0, 40, attacks=6, targets=targets) == "leaks" for _ in range(trials)]) <= 0.05


def test_a_planted_leak_is_found():
    rng = np.random.default_rng(3)
    assert np.mean([verdict(rng, 1.2, 80) == "leaks" for _ in range(50)]) >= 0.95


def test_two_targets_that_leak_unequally_still_leak():
    rng = np.random.default_rng(4)
    member = memberships(rng, 2, 80)
    assert judged_release({"a": Scores(rng.normal(member * [[1], [4]]), 0)}, member)["verdict"] == "leaks"


def test_only_a_large_sample_clears_an_agent():
    rng = np.random.default_rng(5)
    assert verdict(rng, 0, 40) == "inconclusive"
    assert verdict(rng, 0, 4000) == "no-leak-detected"
    assert verdict(rng, -1, 4000) == "inconclusive"  # reliably wrong is not harmless


def test_a_doubt_outranks_any_score():
    assert verdict(np.random.default_rng(6), 5, 80, doubt="It never learned.") == "inconclusive"


def test_the_leak_that_an_audit_says_it_could_find_is_found_four_times_in_five():
    rng = np.random.default_rng(7)
    size = judged_release({name: Scores(np.zeros((1, 80)), 0) for name in "abc"}, memberships(rng, 1, 80))[
        "detectable_auc"
    ]
    found = np.mean([verdict(rng, norm.ppf(size) * 2**0.5, 80) == "leaks" for _ in range(150)])
    assert 0.72 <= found <= 0.9
    assert intervals.detectable_auc(memberships(rng, 1, 4), 0.99) is None


@pytest.mark.parametrize(("others", "shown"), [(28, []), (29, [0.1]), (298, [0.1]), (299, [0.1, 0.01])])
def test_no_rate_is_given_that_the_sample_cannot_support(others, shown):
    member = np.tile(np.arange(others + 10) < 10, (3, 1))  # three targets do not make three times the records
    scores = np.random.default_rng(0).normal(member)
    assert [point["fpr"] for point in rates.at_low_rates(scores, member)] == shown
    assert rates.curve(scores, member)["fpr"][0] >= rates.lowest_rate(member)


@pytest.mark.parametrize("shift", [0, 2])
def test_intervals_at_low_false_positive_rates_cover(shift):
    rng, hits = np.random.default_rng(8), []
    for _ in range(200):
        member = memberships(rng, 1, 620)
        points = rates.at_low_rates(rng.normal(shift * member), member)
        hits.append([p["interval"][0] <= norm.sf(norm.isf(p["fpr"]) - shift) <= p["interval"][1] for p in points])
    assert (np.mean(hits, axis=0) >= 0.95).all()


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_clopper_pearson_equals_scipys(hits):
    assert rates.clopper_pearson(hits, 20) == pytest.approx(tuple(binomtest(hits, 20).proportion_ci()))


def test_the_bound_on_epsilon_has_its_known_values_and_pays_for_delta():
    assert [round(epsilon.lower_bound(n, n, n), 2) for n in (16, 32, 100)] == [1.58, 2.32, 3.49]
    assert epsilon.lower_bound(100, 100, 50) == 0
    # The worked example of Steinke, Nasr and Jagielski's appendix D.
    assert epsilon.lower_bound(100, 100, 75) == pytest.approx(0.702, abs=1e-3)
    assert epsilon.lower_bound(100, 100, 75, delta=1e-4) == pytest.approx(0.699, abs=1e-3)
    assert epsilon.lower_bound(1000, 100, 75, delta=1e-4) == pytest.approx(0.673, abs=1e-3)


def test_the_bound_stays_under_the_epsilon_of_randomised_response():
    rng, bounds = np.random.default_rng(9), []
    for _ in range(60):
        member = rng.random((2, 500)) < 0.5
        told = member ^ (rng.random(member.shape) < 1 / (1 + np.e))
        bounds.append(epsilon.strongest_bound({"a": Scores(told * 1.0)}, member, 0, 0.05)["epsilon"])
    assert np.mean(np.array(bounds) > 1) <= 0.05
    assert np.mean(bounds) > 0.7


def test_tied_scores_on_records_sorted_by_label_prove_nothing():
    member = np.arange(200)[None] >= 100
    assert (
        judged_release({"a": Scores(np.zeros((1, 200)))}, member, fair_coins=True)["epsilon_lower_bound"]["epsilon"]
        == 0
    )


def test_a_missing_threshold_is_fitted_without_flattering_the_attack():
    rng = np.random.default_rng(10)

    def accuracy(shift):
        member = memberships(rng, 1, 40)
        return judged_release({"a": Scores(7 + rng.normal(shift * member))}, member)["attacks"]["a"]["accuracy"]

    assert np.mean([accuracy(0) for _ in range(60)]) < 0.53
    assert accuracy(8) > 0.9


def test_each_release_is_judged_by_the_attacks_that_it_allows():
    rng = np.random.default_rng(11)
    member = memberships(rng, 1, 4000)
    scores = {
        "critic": Scores(rng.normal(member), 0, "values"),
        "policy": Scores(rng.normal(0 * member), 0, "probabilities"),
        "return": Scores(rng.normal(0 * member), 0, "returns"),
    }
    release = judged_release(scores, member)["release"]
    assert [judged["verdict"] for judged in release.values()] == ["leaks", "no-leak-detected", "inconclusive"]
    assert release["behaviour"]["reason"] == "No attack that reads actions was run."
    release = judged_release({"return": Scores(rng.normal(member), 0, "returns")}, member)["release"]
    assert {judged["verdict"] for judged in release.values()} == {"leaks"}


@pytest.mark.parametrize("owners", [5, 10, 40])
@pytest.mark.parametrize(("shift", "most"), [(0, 4), (0, 30), (1, 30)])
def test_an_interval_by_episode_covers_when_an_owners_episodes_are_alike(owners, shift, most):
    rng, truth, held = np.random.default_rng(0), norm.cdf(shift / np.sqrt(2.5)), []
    for _ in range(300):
        owner = np.repeat(np.arange(2 * owners), np.ceil(most * rng.random(2 * owners) ** 2).astype(int))
        member = owner < owners
        scores = rng.normal(rng.normal(size=2 * owners)[owner] + shift * member, 0.5)
        low, high = intervals.auc(scores[None], member[None], owner).interval()
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.915  # 95% less three standard errors


def test_remembered_residuals_are_those_of_these_very_arrays():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(200, 3)), rng.normal(size=(200, 2)), np.arange(200) // 2, np.arange(200) < 150]
    first = log_controls.residuals(*arrays)
    assert log_controls.residuals(*(own.copy() for own in arrays)) is first
    for place in range(4):
        other = [own[::-1] if number == place else own for number, own in enumerate(arrays)]
        np.testing.assert_array_equal(log_controls.residuals(*other), log_controls._fitted_residuals(*other))
        assert not np.array_equal(log_controls.residuals(*other), first)
