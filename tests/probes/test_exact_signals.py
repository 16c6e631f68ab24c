"""Signals from the state graph, against real MiniGrid and against many rollouts."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from cases import DOOR_KEY, FAMILIES, LAVA, MULTI_ROOM, set_up
from vestige.agents.ppo.agent import PPOAgent
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.rollouts import roll_out
from vestige.probes import exact_signals as exact
from vestige.records.state_graph import LOST, WON, explore
from vestige.records.tasks import USEFUL_ACTIONS


def graph_of(task, record):
    useful = USEFUL_ACTIONS[task.family]
    return explore(record, np.array(useful), useful), useful


@pytest.mark.parametrize("name", FAMILIES)
def test_a_walk_on_the_graph_is_a_walk_in_minigrid(name):
    task, _, records = set_up(name, records=3, step_limit=1000)
    rng, env = np.random.default_rng(0), task.make()
    for record in records:
        graph, actions = graph_of(task, record)
        for guided in False, True:
            view, state, left = env.reset(seed=record.seed)[0], 0, 300
            while state >= 0 and left:
                assert (graph.views[state] == view).all()
                choice = rng.choice(np.flatnonzero(graph.best_actions[state] | (not guided)))
                view, reward, ended, *_ = env.step(actions[choice])
                state, left = graph.successors[state, choice], left - 1
                assert (ended, reward > 0) == (state in (WON, LOST), state == WON)
            assert state == WON or not guided


def test_a_dropped_key_adds_no_states():
    task, _, (record,) = set_up(DOOR_KEY, records=1)
    assert len(explore(record, np.arange(7), USEFUL_ACTIONS["DoorKey"]).views) == len(graph_of(task, record)[0].views)


@pytest.mark.parametrize(("name", "bootstrap"), [(MULTI_ROOM, False), (MULTI_ROOM, True), (LAVA, False)])
def test_expectations_equal_the_means_of_many_rollouts(name, bootstrap):
    task, recipe, starts = set_up(name, records=1, step_limit=40, bootstrap_timeouts=bootstrap)
    torch.manual_seed(0)
    module, count = ActorCritic.create(task, recipe), 4000
    module.actor[-1].weight.data *= 100
    played = roll_out(PPOAgent(module), starts, count, np.random.default_rng(0))
    states = exact.state_table(task, PPOAgent(module), starts[0])
    for column, per_step in ("visits", 1), ("gae", played["rewards_to_go"] - played["values"]):
        expected = [states[column][states["view"] == view].sum() for view in np.unique(played["views"])]
        sampled = [((played["views"] == view) * per_step).sum() / count for view in np.unique(played["views"])]
        np.testing.assert_allclose(sampled, expected, rtol=0.1, atol=0.03 * np.abs(expected).max())


def test_policy_signals_do_not_depend_on_the_critic():
    task, recipe, records = set_up(MULTI_ROOM)
    module = ActorCritic.create(task, recipe)
    before = exact.exact_signals(PPOAgent(module), records)
    module.critic[0].weight.data.neg_()
    after = exact.exact_signals(PPOAgent(module), records)
    assert {name for name in before if (before[name] == after[name]).all()} == {
        name for name in before if name.startswith("policy.")
    }


def test_the_fit_equals_a_dense_solve_and_favours_records_whose_gradients_cancel():
    gradients = np.random.default_rng(0).normal(size=(12, 200))
    gradients[:6] -= gradients[:6].mean(0)
    kernel = gradients @ gradients.T
    weights = exact.balance(csr_array(gradients), 3)
    dense = np.linalg.solve(np.eye(12) + 3 * kernel / np.median(np.diag(kernel)), np.ones(12))
    np.testing.assert_allclose(weights, dense, atol=1e-4)
    assert weights[:6].min() > weights[6:].max()
