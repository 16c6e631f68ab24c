"""Every interval over targets against its stated 95%, on made-up studies whose truth is known.

Each target has a leak of its own, drawn around the study's mean. With one target there is no such draw, since its
interval speaks of that agent alone.
"""

import numpy as np
import pytest
from scipy.stats import norm

from vestige_analysis.evidence.removed import against_references
from vestige_analysis.stats import intervals, rates
from vestige_analysis.verdicts import comparison, sweep, unlearning
from vestige_analysis.verdicts.unlearning import Role

TRIALS, RECORDS = 300, 200
LEAST = 0.915  # 95% less three standard errors of so many trials
pytestmark = pytest.mark.parametrize("targets", [1, 2, 3, 5, 10])


def covered(intervals_and_truths):
    """The share for each interval that a trial yields."""
    rng = np.random.default_rng(0)
    return np.mean(
        [[low <= truth <= high for (low, high), truth in intervals_and_truths(rng)] for _ in range(TRIALS)], 0
    )


def study(rng, targets, shift, spread):
    member = rng.permuted(np.tile(np.arange(RECORDS) % 2 == 0, (targets, 1)), axis=1)
    return rng.normal(rng.normal(shift, spread, (targets, 1)) * member), member


@pytest.mark.parametrize(("shift", "spread"), [(0, 0), (0, 0.25), (1, 0), (1, 0.5)])
def test_auc_accuracy_and_true_positive_rate(targets, shift, spread):
    spread *= targets > 1

    def trial(rng):
        scores, member = study(rng, targets, shift, spread)
        yield intervals.auc(scores, member).interval(), norm.cdf(shift / np.sqrt(2 + spread**2))
        yield (
            intervals.balanced_accuracy(scores > 0.5, member).interval(),
            (norm.cdf(0.5) + norm.cdf((shift - 0.5) / np.hypot(1, spread))) / 2,
        )
        yield rates.at_low_rates(scores, member)[0]["interval"], norm.cdf((shift - norm.isf(0.1)) / np.hypot(1, spread))

    assert covered(trial).min() >= LEAST


@pytest.mark.parametrize("spread", [0, 0.6])
def test_paired_and_unpaired_differences(targets, spread):
    spread *= targets > 1
    truth = norm.cdf(0.3 / np.sqrt(2 + spread**2)) - 0.5

    def trial(rng):
        scores, member = study(rng, targets, 0, 0)
        leak = rng.normal(0.3, spread, (targets, 1)) * member
        first, second = intervals.auc(scores, member), intervals.auc(0.8 * scores + rng.normal(leak, 0.6), member)
        yield intervals.difference_interval(second, first), truth
        apart = [intervals.auc(*study(rng, targets, *how)) for how in [(0, 0), (0.3, spread / 2)]]
        yield (
            comparison._row("", *((one.mean, one.interval()) for one in apart))["interval"],
            norm.cdf(0.3 / np.sqrt(2 + spread**2 / 4)) - 0.5,
        )

    assert covered(trial).min() >= LEAST


def test_returns_shares_called_members_and_a_sweeps_means(targets):
    spread = 1.0 * (targets > 1)
    roles = np.tile(np.repeat(list(Role), 40), (targets, 1))

    def trial(rng):
        returns = rng.normal(rng.normal(100, 10 * spread, (targets, 1)), 20, (targets, 20))
        yield intervals.mean_interval(returns), 100
        yield sweep.pooled([(row.mean(), intervals.mean_interval(row[None])) for row in returns])["interval"], 100
        calls = rng.normal(rng.normal(0.5, spread / 2, (targets, 1)), 1, roles.shape) > 0
        yield unlearning._rates(calls, roles)["unlearning"]["interval"], norm.cdf(0.5 / np.hypot(1, spread / 2))

    assert covered(trial).min() >= LEAST


def test_verifys_interval_with_as_many_references_beyond_the_least(targets):
    def trial(rng):
        own, *references = ({"test": rng.normal(rng.normal(0, 0.3), 1, 60)} for _ in range(targets + 3))
        row = against_references({"own": own}, references)["own"]["views"]["test"]
        yield row["auc_interval"], 0.5
        yield row["range"], row["score"]

    assert covered(trial).min() >= LEAST
