import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vestige.agents.ppo.recipes import Recipe

episodes = st.lists(
    st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1)), min_size=1, max_size=12), min_size=1, max_size=4
)
shares = st.floats(0, 1)


def estimate(played, **settings):
    rewards, values = np.concatenate(played).T
    last = np.concatenate([np.arange(len(episode)) == len(episode) - 1 for episode in played])
    return Recipe(**settings).returns.advantages(rewards, values, np.where(last, 0, np.roll(values, -1)), last)


def by_definition(played, gamma, decay, horizon):
    result = []
    for episode in played:
        values = [value for _, value in episode] + [0]
        errors = [reward + gamma * values[t + 1] - values[t] for t, (reward, _) in enumerate(episode)]
        result += [sum(decay**k * d for k, d in enumerate(errors[t : t + horizon])) for t in range(len(errors))]
    return result


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-9)


@given(episodes, shares, shares, st.integers(1, 14))
def test_each_estimator_follows_its_definition(played, gamma, lam, n):
    settings = {"gamma": gamma, "gae_lambda": lam, "n_step": n}
    close(estimate(played, estimator="td", **settings), by_definition(played, gamma, 0, 1))
    close(estimate(played, estimator="n-step", **settings), by_definition(played, gamma, gamma, n))
    close(estimate(played, estimator="gae", **settings), by_definition(played, gamma, gamma * lam, 99))


@given(episodes, shares)
def test_one_step_and_lambda_zero_are_td(played, gamma):
    td = estimate(played, estimator="td", gamma=gamma)
    close(estimate(played, estimator="n-step", n_step=1, gamma=gamma), td)
    close(estimate(played, estimator="gae", gae_lambda=0, gamma=gamma), td)


@given(episodes, shares)
def test_a_long_horizon_and_lambda_one_give_the_discounted_return(played, gamma):
    values = np.concatenate(played)[:, 1]
    returns = [sum(gamma**k * r for k, (r, _) in enumerate(one[t:])) for one in played for t in range(len(one))]
    close(estimate(played, estimator="n-step", n_step=12, gamma=gamma) + values, returns)
    close(estimate(played, estimator="gae", gae_lambda=1, gamma=gamma) + values, returns)


def test_a_time_out_is_terminal_unless_the_recipe_bootstraps():
    terminated, truncated = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    assert Recipe().returns.continues(terminated, truncated).tolist() == [True, False, False, False]
    assert Recipe(bootstrap_timeouts=True).returns.continues(terminated, truncated).tolist() == [
        True,
        True,
        False,
        False,
    ]
