"""On synthetic scores, where the truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from vestige_analysis import statistics
from vestige_analysis.audit import audit
from vestige_analysis.signals import Scores

TRIALS = 400


def memberships(rng, targets, records):
    return np.array([rng.permutation(records) < records // 2 for _ in range(targets)])


def verdict(rng, shift, records, attacks=3, targets=1, **options):
    member = memberships(rng, targets, records)
    scores = {str(n): Scores(rng.normal(size=member.shape) + shift * member * (n == 0), 0) for n in range(attacks)}
    return audit(scores, member, **options)["verdict"]


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_point_estimates_equal_scikit_learns(rows):
    scores, member = (np.array([column]) for column in zip(*rows, (2, True), (3, False), strict=True))
    assert statistics.auc(scores, member).mean == pytest.approx(roc_auc_score(member[0], scores[0]))
    accuracy = statistics.balanced_accuracy(scores > 2, member).mean
    assert accuracy == pytest.approx(balanced_accuracy_score(member[0], scores[0] > 2))
    rates = np.linspace(0, 1, 2001)
    area = np.trapezoid(statistics.roc(scores, member, rates), rates)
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
        estimates = statistics.auc(scores, member), statistics.balanced_accuracy(scores > shift / 2, member)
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
        low, high = statistics.auc(rng.normal(shifts * member), member).interval()
        hits += low <= truth <= high
        widths.append(high - low)
    assert hits / TRIALS >= 0.92
    assert np.mean(widths) < 0.25


def test_a_perfect_score_keeps_an_interval():
    member = np.arange(20)[None] < 10
    low, high = statistics.auc(member * 1.0, member).interval()
    assert 0.7 < low < 0.9
    assert high == 1


@pytest.mark.parametrize("targets", [1, 3])
def test_false_alarms_stay_within_five_percent_over_many_attacks(targets):
    rng = np.random.default_rng(2)
    assert np.mean([verdict(rng, 0, 40, attacks=6, targets=targets) == "leaks" for _ in range(150)]) <= 0.05


def test_a_planted_leak_is_found():
    rng = np.random.default_rng(3)
    assert np.mean([verdict(rng, 1.2, 80) == "leaks" for _ in range(50)]) >= 0.95


def test_two_targets_that_leak_unequally_still_leak():
    rng = np.random.default_rng(4)
    member = memberships(rng, 2, 80)
    assert audit({"a": Scores(rng.normal(member * [[1], [4]]), 0)}, member)["verdict"] == "leaks"


def test_only_a_large_sample_clears_an_agent():
    rng = np.random.default_rng(5)
    assert verdict(rng, 0, 40) == "inconclusive"
    assert verdict(rng, 0, 4000) == "no-leak-detected"
    assert verdict(rng, -1, 4000) == "inconclusive"  # reliably wrong is not harmless


def test_a_doubt_outranks_any_score():
    assert verdict(np.random.default_rng(6), 5, 80, doubt="It never learned.") == "inconclusive"
