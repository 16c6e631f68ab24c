"""White-box signals, chosen queries and reconstruction, each against a plain calculation or a planted answer."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from cases import DOOR_KEY, FAMILIES, LAVA, set_up
from vestige.agents.advantages import Estimator
from vestige.agents.ppo.agent import PPOAgent
from vestige.agents.ppo.module import ActorCritic, BothHeads
from vestige.probes import queries, reconstruction, white_box
from vestige.probes.reconstruction import agreement, reconstruct
from vestige.records.grids import Family, content, solvable
from vestige.records.state_graph import WON, explore
from vestige_analysis.attacks.chosen_queries import query_table
from vestige_analysis.signals import Shadow, Signals


def untrained(name, records=6, step_limit=30):
    torch.manual_seed(0)
    task, recipe, starts = set_up(name, records, step_limit)
    return PPOAgent(ActorCritic.create(task, recipe)), starts


def test_the_tangent_kernel_holds_the_inner_products_of_the_values_gradients():
    agent, maps = untrained(DOOR_KEY)
    network, views = BothHeads(agent.module), torch.from_numpy(queries.on_maps(agent, maps).views[:5])
    gradients = torch.stack([network.gradient_of(network(view[None])[1].sum()) for view in views])
    np.testing.assert_allclose(white_box._tangent_kernel(network, views), gradients @ gradients.T, rtol=1e-3)


@pytest.mark.parametrize("name", [LAVA, "Pendulum-v1"])
def test_a_records_gradient_is_the_sum_over_its_visits_and_the_agent_is_left_as_it_was(name):
    agent, starts = untrained(name)
    network, before = BothHeads(agent.module), {key: one.clone() for key, one in agent.module.state_dict().items()}
    visits = (
        queries.on_maps(agent, starts) if name == LAVA else queries.in_rollouts(agent, starts, np.random.default_rng(0))
    )
    found, plain = white_box.white_box_signals(agent.module, visits, 6, with_gradients=True), 0
    for view, pulls in zip(visits.view[visits.record == 5], visits.pulls[visits.record == 5], strict=True):
        outputs, value = network(torch.from_numpy(visits.views[[view]]))
        plain -= network.gradient_of(value[0] * pulls[0] + outputs[0] @ torch.from_numpy(pulls[1:])).numpy()
    np.testing.assert_allclose(found.pop("gradients")[5], plain, atol=1e-4 * abs(plain).max())
    assert all(signal.shape == (6,) and np.ptp(signal) > 0 for signal in found.values())
    torch.testing.assert_close(agent.module.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("strength", [0, 1])
def test_chosen_queries_find_a_planted_effect_and_nothing_else_even_in_the_shadows(strength):
    rng, records, states = np.random.default_rng(0), 60, 240
    record, view, pulls = np.arange(states) % records, np.arange(states), rng.normal(size=(states, 3))
    fixed = {
        "views": rng.integers(3, size=(states, 7, 7, 3)),
        "record": record,
        "view": view,
        "visits": np.ones(states),
    }
    member = rng.random((16, records)) < 0.5
    answers = strength * member[:, record, None] * pulls + rng.normal(size=(16, states, 3))
    agents = [Signals(queries=fixed | {"pulls": pulls, "answers": own}) for own in answers]
    shadows = [*map(Shadow, agents[8:], member[8:])]
    table = query_table(shadows, agents[:8])
    for side in slice(8), slice(8, 16):
        auc = roc_auc_score(member[side].ravel(), table[side, :, 2].ravel())
        assert auc > 0.85 if strength else abs(auc - 0.5) < 0.08
    np.testing.assert_allclose(query_table(shadows, agents[3:4])[0], table[3])


@pytest.mark.parametrize("name", FAMILIES)
def test_a_mutated_map_can_be_solved(name):
    maps, rng = set_up(name, 12)[2], np.random.default_rng(0)
    family = Family(maps)
    made = [*filter(None, (family.mutated(maps[n % 12], maps[n % 11], rng) for n in range(200)))]
    assert {*map(content, made)} - {*map(content, maps)}
    assert all(solvable(one.grid, one.pose) for one in made)


def test_agreement_ignores_which_way_is_up():
    one, other = set_up(DOOR_KEY, 2)[2]
    x, y, direction = one.pose
    turned = replace(one, grid=np.rot90(one.grid), pose=(7 - y, x, (direction + 1) % 4))
    views = (
        explore(start, np.arange(3), range(3)).views[0] for start in (one, replace(turned, grid=turned.grid.copy()))
    )
    np.testing.assert_array_equal(*views)
    assert agreement(turned, one) == agreement(one, one) == 1 > agreement(other, one)


def test_the_fittest_map_is_the_one_that_an_agent_knows_by_heart():
    task, _, maps = set_up(LAVA, 41)
    graph, path, state = explore(maps[0], np.arange(3), range(3)), [], 0
    while state != WON:
        path.append((graph.views[state].tobytes(), action := graph.best_actions[state].argmax()))
        state = graph.successors[state, action]
    known = {
        view: (action, 0.99 ** (len(path) - n - 1) * (1 - 0.9 * len(path) / task.step_limit))
        for n, (view, action) in enumerate(path)
    }

    def answer(views):
        actions, values = zip(*(known.get(view.tobytes(), (0, 0.0)) for view in views), strict=True)
        return {
            "probabilities": np.where(np.array(values)[:, None] > 0, np.eye(3)[[*actions]], 1 / 3),
            "values": np.array(values),
        }

    agent = SimpleNamespace(answer=answer, released=np.asarray, for_task=np.asarray, estimator=Estimator())
    assert reconstruction.fitness(agent, maps, task.step_limit).argmax() == 0


def test_the_search_climbs_to_the_fittest_map_though_no_public_map_is_it(monkeypatch):
    task, _, maps = set_up(LAVA, 21)
    monkeypatch.setattr(reconstruction, "fitness", lambda agent, ones, limit: [agreement(x, maps[0]) for x in ones])
    found = reconstruct(None, maps[1:], task.step_limit, 8, np.random.default_rng(0))
    assert agreement(found, maps[0]) == 1 > max(agreement(one, maps[0]) for one in maps[1:])
