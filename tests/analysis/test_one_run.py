"""The rate at 1% false positives and the bounds from planted records, checked by simulation."""

import numpy as np
import pytest
from scipy import optimize, stats

from analysis_cases import judged_release
from vestige_analysis.signals import Scores
from vestige_analysis.stats import epsilon, rates
from vestige_analysis.verdicts.reconstruction import judge_reconstruction

DELTA = 1e-5


@pytest.mark.parametrize(("targets", "records", "basis"), [(7, 80, None), (8, 80, "pairs"), (1, 598, "records")])
def test_the_rate_at_one_percent_takes_299_non_members(targets, records, basis):
    member = np.tile(np.arange(records) % 2 == 0, (targets, 1))
    assert (rates.at_one_percent(member + 0.0, member) or {}).get("basis") == basis


@pytest.mark.parametrize(("shift", "by_record"), [(0, 0.5), (2, 0), (3, 1)])
def test_its_interval_covers_the_rate_in_the_pool(shift, by_record):
    rng = np.random.default_rng(0)
    levels, shifts, covered = by_record * rng.normal(size=80), shift * rng.uniform(0.5, 1.5, 80), []
    cut = optimize.brentq(lambda cut: stats.norm.sf(cut - levels).mean() - 0.01, -9, 9)
    for _ in range(200):
        member = np.array([rng.permutation(80) < 40 for _ in range(8)])
        low, high = rates.at_one_percent(levels + shifts * member + rng.normal(size=member.shape), member)["interval"]
        covered.append(low <= stats.norm.sf(cut - levels - shifts).mean() <= high)
    assert np.mean(covered) >= 0.94


def gaussian_epsilon(mu):
    def delta(eps):
        return stats.norm.cdf(mu / 2 - eps / mu) - np.exp(eps) * stats.norm.cdf(-mu / 2 - eps / mu)

    return optimize.brentq(lambda eps: delta(eps) - DELTA, 0, 100)


@pytest.mark.parametrize("mu", [0.3, 2])
def test_neither_bound_exceeds_the_epsilon_of_a_gaussian_mechanism_and_the_gaussian_one_is_tighter(mu):
    rng, bounds = np.random.default_rng(1), []
    for _ in range(60):
        member = rng.random(200) < 0.5
        ranked = member[np.argsort(mu * member + rng.normal(size=200))]
        right = int(ranked[-30:].sum() + (~ranked[:30]).sum())
        bounds.append([bound(200, 60, right, DELTA) for bound in (epsilon.lower_bound, epsilon.gaussian_bound)])
    assert (np.mean(np.array(bounds) > gaussian_epsilon(mu), 0) <= 0.05).all()
    plain, gaussian = np.mean(bounds, 0)
    assert mu < 1 or 1 < plain < gaussian


def test_planted_records_give_each_target_its_own_bound_but_only_under_fair_coins():
    rng = np.random.default_rng(0)
    member = rng.random((2, 120)) < 0.5
    scores = {"attack": Scores(rng.normal(size=member.shape) + 9 * member * [[1], [0]] * (np.arange(120) < 60))}
    found, without = (judged_release(scores, member, fair_coins=fair, canaries=60) for fair in (True, False))
    for leaky, tight in (found["canaries"]["epsilon"][kind] for kind in ("any_training", "gaussian")):
        assert (leaky > 1.5, tight) == (True, 0)
    assert "epsilon" not in without["canaries"]


def test_a_reconstruction_no_better_than_the_controls_is_seldom_called_a_leak():
    rng = np.random.default_rng(0)
    learned = np.ones((2, 8), bool)
    verdicts = [judge_reconstruction(*(1 - rng.poisson(8, (2, 8)) / 81), learned)["verdict"] for _ in range(400)]
    assert verdicts.count("leaks") <= 20
    assert judge_reconstruction(np.ones(1), np.zeros(1), learned[:, :1])["verdict"] == "inconclusive"


@pytest.mark.parametrize(("failed", "verdict"), [(np.s_[:0], "leaks"), (np.s_[0, :2], "leaks"), (1, "inconclusive")])
def test_a_reconstruction_counts_unless_it_only_beats_controls_that_never_learned(failed, verdict):
    learned = np.ones((2, 8), bool)
    learned[failed] = False
    assert judge_reconstruction(np.ones(8), np.linspace(0.8, 0.9, 8), learned)["verdict"] == verdict
