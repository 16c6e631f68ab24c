"""Our sampler, update and storage against d3rlpy's own."""

import dataclasses

import d3rlpy
import numpy as np
import pytest
import torch
from d3rlpy.dataset import BasicTransitionPicker, Episode, TransitionMiniBatch
from d3rlpy.torch_utility import TorchMiniBatch

from offline_cases import WITH_CRITIC, blueprint, logged, trained, weights
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.runtime.store import Store
from vestige.training.d3rlpy.updates import prepared, updates


def rows_of(data):
    episodes = [Episode(*one.for_d3rlpy((4,))) for one in data]
    return [BasicTransitionPicker()(one, step) for one in episodes for step in range(one.transition_count)]


def test_the_gather_gives_d3rlpys_batches_in_all_three_scales():
    agent, data = trained("iql", steps=0, bound=2)
    scalers = agent.observation_scaler, agent.action_scaler, agent.reward_scaler
    assert all(scalers)
    slow = TorchMiniBatch.from_batch(TransitionMiniBatch.from_transitions(rows_of(data)), 0.99, False, "cpu", *scalers)
    fast = Transitions(agent, data)[:]
    for field in "observations", "actions", "rewards", "next_observations", "next_actions", "terminals", "intervals":
        torch.testing.assert_close(getattr(fast, field), getattr(slow, field))


@pytest.mark.parametrize("name", WITH_CRITIC)
def test_our_updates_are_d3rlpys(name):
    (ours, data), (theirs, _) = trained(name, steps=0), trained(name, steps=0)
    before, rows, rng = weights(ours), rows_of(data), np.random.default_rng(5)
    torch.manual_seed(3)
    list(updates(ours, Transitions(ours, data), 8, np.random.default_rng(5)))
    torch.manual_seed(3)
    with prepared(theirs):
        for _ in range(8):
            theirs.update(TransitionMiniBatch.from_transitions([rows[n] for n in rng.integers(len(rows), size=16)]))
    assert (weights(ours) - before).abs().max() > 1e-4
    torch.testing.assert_close(weights(ours), weights(theirs), rtol=0, atol=2e-6)
    assert ours.grad_step == theirs.grad_step == 8


@pytest.mark.parametrize("name", WITH_CRITIC)
def test_a_stored_agent_trains_on_as_if_it_had_never_stopped(name, tmp_path):
    agent, data = trained(name, steps=11)
    store = Store(tmp_path)
    store.put("agents/one", algos.pack(agent))
    loaded = algos.unpack(store.get("agents/one"))
    for one in agent, loaded:
        torch.manual_seed(0)
        list(updates(one, Transitions(one, data), 3, np.random.default_rng(0)))
    assert torch.equal(weights(agent), weights(loaded))
    assert loaded.grad_step == 14

    loaded.save(str(tmp_path / "agent.d3"))
    plain = d3rlpy.load_learnable(str(tmp_path / "agent.d3"))
    assert torch.equal(weights(plain), weights(agent))
    plain.update(TransitionMiniBatch.from_transitions(rows_of(data)))


@pytest.mark.parametrize("name", WITH_CRITIC)
def test_every_key_of_a_blueprint_is_a_field_of_d3rlpys_config(name):
    config = blueprint(name, learning_rate=0.01)["config"]
    assert set(config["params"]) <= {field.name for field in dataclasses.fields(algos.config_class(config["type"]))}


def test_a_short_training_leaves_plas_warm_up_and_a_load_does_not_return_to_it():
    fresh, (agent, data) = trained("plas-p", steps=0)[0], trained("plas-p", steps=10)
    assert not torch.equal(weights(agent, "policy"), weights(fresh, "policy"))
    loaded = algos.unpack(algos.pack(agent))
    list(updates(loaded, Transitions(loaded, data), 2, np.random.default_rng(0)))
    assert not torch.equal(weights(loaded, "policy"), weights(agent, "policy"))
    assert torch.equal(weights(loaded, "vae_decoder"), weights(agent, "vae_decoder"))


def test_a_short_training_leaves_bears_warm_up_and_steps_alpha_at_its_own_rate():
    agent, _ = trained("bear", steps=2, options={"alpha_learning_rate": 0.05})  # one step of warm-up, one of Adam
    assert weights(agent, "log_alpha").abs().item() == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize("name", ["discrete-cql", "discrete-bcq"])
def test_a_short_training_syncs_the_discrete_target_again(name):
    assert not torch.equal(*(weights(trained(name, steps)[0], "targ_q_funcs") for steps in (1, 10)))


def test_bears_constraint_moves_the_policy_where_d3rlpys_does_not():
    def gradient(alpha, ours):
        agent, data = trained("bear", steps=0, options={"initial_alpha": alpha, "warmup_steps": 0})
        torch.manual_seed(0)
        if ours:
            next(updates(agent, Transitions(agent, data), 1, np.random.default_rng(0), native=True))
        else:
            agent.impl.update(Transitions(agent, data).sample(np.random.default_rng(0)), 0)
        return torch.cat([weight.grad.ravel() for weight in agent.impl.modules.policy.parameters()])

    assert (gradient(1000, ours=False) - gradient(1, ours=False)).norm() < 0.01
    assert (gradient(1000, ours=True) - gradient(1, ours=True)).norm() > 1


def test_scalers_come_from_the_agents_own_trajectories():
    agent, _ = trained("td3+bc", steps=0, data=logged(centre=50))
    np.testing.assert_allclose(agent.observation_scaler.mean, 50, atol=0.5)


def test_the_quick_fit_of_the_observation_scaler_is_d3rlpys():
    (agent, data), slow = trained("td3+bc", 0), d3rlpy.preprocessing.StandardObservationScaler()
    slow.fit_with_transition_picker(
        [Episode(*one.for_d3rlpy([4])) for one in data], d3rlpy.dataset.BasicTransitionPicker()
    )
    np.testing.assert_allclose([agent.observation_scaler.mean, agent.observation_scaler.std], [slow.mean, slow.std])
