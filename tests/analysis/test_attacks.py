import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from cases import signals_of
from vestige_analysis import Scores, UserError, attack
from vestige_analysis.attacks import ATTACKS
from vestige_analysis.attacks.calibrated import u_lira
from vestige_analysis.attacks.voting import CRITIC_STEPS, critic_rows
from vestige_analysis.signals import LEVELS, NEEDS, Shadow, Signals
from vestige_analysis.stats.intervals import auc, balanced_accuracy

RECORDS = 40


def agent(rng, member, leak):
    """With a leak, the critic follows the rewards-to-go on members, and the return is higher there."""
    rollouts = []
    for known in member & leak:
        goals = [np.linspace(0.3, 1, rng.integers(4, 9)) for _ in range(4)]
        rollouts.append(
            [
                (rng.normal(goal if known else 0.6, 0.1, len(goal)), goal, rng.normal(known, 1, len(goal)))
                for goal in goals
            ]
        )
    return with_queries(signals_of(rollouts), rng.spawn(1)[0].normal(3 * (member & leak)))


def with_queries(signals, values):
    """Each record has one state of its own, at which the critic gives that value."""
    states = np.arange(len(values))
    places = {"views": np.eye(len(values), dtype=int)[..., None], "record": states, "view": states}
    asked = {"visits": np.ones(len(values)), "pulls": np.ones((len(values), 2)), "answers": np.outer(values, [1, 0])}
    return Signals(**vars(signals), queries=places | asked)


def study(leak, shadow_members=RECORDS // 2):
    rng = np.random.default_rng(0)
    members = [rng.permutation(RECORDS) < size for size in [shadow_members] * 8 + [RECORDS // 2] * 3]
    agents = [agent(rng, member, leak) for member in members]
    return [Shadow(*pair) for pair in zip(agents[:8], members[:8], strict=True)], agents[8:], np.array(members[8:])


def run(name, shadows, targets):
    return ATTACKS[name](shadows, targets, np.random.default_rng(0))


@pytest.mark.parametrize("name", ATTACKS)
class TestEveryAttack:
    def test_finds_a_planted_leak_also_from_smaller_shadows(self, name):
        shadows, targets, member = study(leak=True, shadow_members=RECORDS // 4)
        scores = run(name, shadows, targets)
        assert auc(scores.values, member).mean > 0.9
        assert balanced_accuracy(scores.values > scores.threshold, member).mean > 0.8

    def test_finds_nothing_where_there_is_nothing(self, name):
        shadows, targets, member = study(leak=False)
        low, high = auc(run(name, shadows, targets).values, member).interval(0.99)
        assert low < 0.5 < high

    def test_repeats_and_scores_each_target_by_itself(self, name):
        shadows, targets, _ = study(leak=True)
        np.testing.assert_allclose(run(name, shadows, targets).values[1:2], run(name, shadows, targets[1:2]).values)

    def test_gives_finite_scores_for_agents_that_do_nothing(self, name):
        idle = with_queries(signals_of([[([0.5], [0], [0])]] * 4), np.zeros(4))
        assert np.isfinite(run(name, [Shadow(idle, np.arange(4) < 2)], [idle]).values).all()

    def test_says_what_it_needs_and_does(self, name):
        assert ATTACKS[name].needs in LEVELS
        assert ATTACKS[name].description.endswith(".")


@pytest.mark.parametrize(
    ("needs", "last_allowed", "first_withheld"),
    [("returns", "returns", "lengths"), ("actions", "actions", "probabilities"), ("probabilities", "policy", "values")],
)
def test_an_attack_gets_only_what_it_declared(needs, last_allowed, first_withheld):
    shadows, targets, _ = study(leak=True)
    assert targets[0].correlations.size  # a cached result must not slip through either

    def reading(field):
        @attack(needs=needs)
        def nosy(shadows, targets, rng):
            getattr(targets[0], field)
            return Scores(np.zeros((len(targets), RECORDS)))

        return nosy(shadows, targets, None)

    assert reading(last_allowed).needs == needs
    with pytest.raises(UserError, match=f'must declare needs="{NEEDS[first_withheld]}"'):
        reading(first_withheld)
    with pytest.raises(UserError, match="must declare"):
        reading("correlations")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.zeros((3, RECORDS)), "must return vestige_analysis.Scores"),
        (Scores(np.zeros(RECORDS)), r"shape \(targets, records\)"),
        (Scores(np.full((3, RECORDS), np.nan)), "finite"),
    ],
)
def test_a_malformed_answer_is_named(answer, message):
    with pytest.raises(UserError, match=message):
        attack(needs="returns")(lambda *_: answer)(*study(leak=False)[:2], None)


def test_a_view_is_as_rare_as_the_records_that_meet_it_are_few():
    signals = signals_of([[([0, 0], [0, 0], [0, 0])]] * 3)
    signals.views = np.array([5, 1, 5, 2, 5, 2])
    np.testing.assert_allclose(signals.rarity, [1 / 3, 1, 1 / 3, 1 / 2, 1 / 3, 1 / 2])


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=8), min_size=1, max_size=5)
)
def test_correlations_equal_numpys_and_are_zero_where_undefined(rollouts):
    series = [np.array(rollout).T / 10 for rollout in rollouts]
    signals = signals_of([[(values, goals, 0 * goals) for values, goals in series]])
    undefined = [min(np.ptp(pair, axis=1)) == 0 for pair in series]
    expected = [0 if flat else np.corrcoef(pair)[0, 1] for pair, flat in zip(series, undefined, strict=True)]
    np.testing.assert_allclose(signals.correlations[0], expected, atol=1e-5)
    assert signals.uncorrelated[0].tolist() == undefined


def test_a_rollout_becomes_its_last_steps_padded_in_front_as_they_are_and_rescaled():
    short, long = np.array([3.0, 5, 4]), np.arange(CRITIC_STEPS + 5.0)
    rows = critic_rows(signals_of([[(short, -short, short), (long,) * 3]])).reshape(2, CRITIC_STEPS, 4)
    assert not rows[0, :-3].any()
    np.testing.assert_allclose(rows[0, -3:].T, [short, -short, [0, 1, 0.5], [1, 0, 0.5]])
    np.testing.assert_allclose(rows[1].T[::2], [long[5:], np.linspace(0, 1, CRITIC_STEPS)], atol=1e-6)


def test_u_lira_learns_a_mark_of_the_method_that_plain_references_point_away_from():
    rng, contested = np.random.default_rng(0), np.arange(300) < 200

    def agent(member, effect):
        fit = effect * member * contested + 2 * member * ~contested + rng.normal(size=300)
        return Signals(logged=True, behaviour={"action-fit": fit})

    members, forgotten = rng.random((8, 300)) < 0.75, rng.random(300) < 0.5
    target = [agent(forgotten, -1.5)]  # the method overshoots
    plain, unlearned = ([Shadow(agent(one, effect), one) for one in members] for effect in (2, -1.5))
    aucs = [roc_auc_score(forgotten[:200], u_lira(one, target, contested)[0, :200]) for one in (plain, unlearned)]
    assert aucs[0] < 0.3 < 0.75 < aucs[1]
