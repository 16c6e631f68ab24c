"""The trainer, built by RLlib, with each fast path held against a plain one."""

import dataclasses
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.columns import Columns
from torch import nn

from cases import DOOR_KEY, FAMILIES, FOUR_ROOMS, LAVA, MULTI_ROOM, SHORT_ROUNDS, set_up, with_rows
from vestige.agents.ppo.direct_layers import _add_bias_and_tanh
from vestige.agents.ppo.direct_network import DirectNetwork
from vestige.agents.ppo.module import VIEW_INDEX, ActorCritic
from vestige.agents.ppo.policies import Categorical, Gaussian
from vestige.agents.ppo.recipes import Recipe
from vestige.records.views import distinct, view_hashes
from vestige.training.adam import optimiser_step, vector_step
from vestige.training.ppo.algorithm import PPOConfig
from vestige.training.ppo.loss import ppo_loss

pytestmark = pytest.mark.usefixtures("cluster")


def build(task, recipe, members, seed=0):
    return PPOConfig().agent(recipe, dataclasses.replace(members, task=task), seed).build_algo()


def weights_after(algorithm, rounds):
    for _ in range(rounds):
        algorithm.train()
    return np.concatenate([array.ravel() for array in algorithm.get_module().get_state().values()])


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        (FOUR_ROOMS, {"base": "paper"}),
        (DOOR_KEY, {"base": "paper", "l2_over": "all", "bounded_critic": True, "estimator": "td"}),
        (MULTI_ROOM, {"l2": 0.1, "l2_over": "critic-output", "estimator": "n-step"}),
        (DOOR_KEY, {"width": 20}),
        (LAVA, {"value_clip": None, "standardise_advantages": True}),
        ("CartPole-v1", {"value_clip": 0.01}),
    ],
)
def test_hand_written_gradients_equal_autograds(name, recipe):
    tight = {"clip": 0.02, "value_clip": 0.01, "entropy_weight": 0.05}  # so that both clips bite
    algorithm = build(*set_up(name, **SHORT_ROUNDS | tight | recipe))
    learner = algorithm.learner_group._learner
    for batch in learner.minibatches(with_rows(algorithm.env_runner.sample())):
        slow, fast = learner.autograd_gradient(batch | {Columns.OBS: batch["rows"]}), learner.gradient(batch)
        (theirs,), (ours,) = slow.values(), fast.values()
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5 * float(theirs.abs().max()))
        learner.apply_gradients(learner.postprocess_gradients(fast))


def test_the_papers_trunk_equals_torchs_convolutions():
    task, recipe, _ = set_up(FOUR_ROOMS, base="paper")
    module = ActorCritic.create(task, recipe)
    layers = []
    for linear in (layer for layer in module.trunk if isinstance(layer, nn.Linear)):
        convolution = nn.Conv2d(linear.in_features // 4, linear.out_features, 2)
        convolution.weight.data = linear.weight.view(linear.out_features, 2, 2, -1).permute(0, 3, 1, 2)
        convolution.bias = linear.bias
        layers += [convolution, nn.ReLU()]
    plain = nn.Sequential(*layers[:2], nn.MaxPool2d(2), *layers[2:], nn.Flatten())
    views = torch.randint(11, (9, 7, 7, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(module.trunk(module.encoder(views)), plain(views.permute(0, 3, 1, 2).float()))


@pytest.mark.parametrize("name", [*FAMILIES, "MiniGrid-Unlock-v0"])
def test_one_hot_inputs_lose_nothing_that_a_task_shows(name):
    algorithm = build(*set_up(name, records=40))
    views = algorithm.env_runner.sample()[Columns.OBS]
    features = algorithm.get_module().encoder(torch.from_numpy(views)).numpy()
    cells, encoded = views.reshape(-1, 3), features.reshape(len(views) * 49, -1)
    assert len(distinct(encoded)[0]) == len(distinct(cells)[0]) > 3


@pytest.mark.parametrize(("name", "base"), [(DOOR_KEY, "paper"), (MULTI_ROOM, "default"), ("CartPole-v1", "default")])
def test_the_compiled_encoders_equal_the_modules_own(name, base):
    algorithm = build(*set_up(name, base=base, **SHORT_ROUNDS))
    views, module = algorithm.env_runner.sample()[Columns.OBS], algorithm.get_module()
    plain = module.encoder(torch.from_numpy(views)).flatten(1)
    np.testing.assert_array_equal(DirectNetwork(module, by_row=True).encode(views), plain)


@given(st.lists(st.lists(st.integers(0, 2), min_size=4, max_size=4), min_size=1, max_size=200), st.booleans())
def test_distinct_numbers_rows_in_order_of_appearance_even_if_all_hashes_collide(rows, collide):
    observations, seen = np.array(rows, np.float32), {}
    with mock.patch("vestige.records.views._fnv", lambda rows: np.full(len(rows), -5)) if collide else nullcontext():
        views, index = distinct(observations)
    assert index.tolist() == [seen.setdefault(tuple(row), len(seen)) for row in rows]
    assert [*map(tuple, views)] == [*seen]


def test_view_hashes_are_fnv_1a():
    published = np.uint64(0x85944171F73967E8).view(np.int64)
    assert (view_hashes(np.tile(np.frombuffer(b"foobar", np.uint8), (70, 1))) == published).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_the_fused_steps_equal_adams_own(compiled):
    ours, theirs = (
        torch.optim.Adam([nn.Parameter(torch.ones(9))], 0.1, weight_decay=0.1 * (not compiled)) for _ in "ab"
    )
    for gradient in torch.randn(5, 9, generator=torch.Generator().manual_seed(0)):
        for adam in ours, theirs:
            adam.param_groups[0]["params"][0].grad = gradient.clone()
        vector_step(ours, gradient.numpy()) if compiled and ours.state else optimiser_step(ours)
        theirs.step()
    torch.testing.assert_close(*(adam.param_groups[0]["params"] for adam in (ours, theirs)))


@pytest.mark.parametrize("name", [LAVA, "Pendulum-v1"])
def test_one_pass_per_distinct_view_equals_one_per_row(name):
    algorithm = build(*set_up(name, **SHORT_ROUNDS))
    batch, module = algorithm.env_runner.sample(), algorithm.get_module()
    rows = {Columns.OBS: torch.from_numpy(batch[Columns.OBS][batch[VIEW_INDEX]])}
    distribution = module.get_train_action_dist_cls().from_logits(
        module.forward_train(rows)[Columns.ACTION_DIST_INPUTS]
    )
    log_probs = distribution.logp(torch.from_numpy(batch[Columns.ACTIONS]))
    np.testing.assert_allclose(batch[Columns.ACTION_LOGP], log_probs.detach(), atol=1e-5)
    np.testing.assert_allclose(batch[Columns.VF_PREDS], module.compute_values(rows).detach(), atol=1e-5)


def test_sampling_and_entropy_follow_the_distributions():
    rng, logits = np.random.default_rng(0), torch.tensor([[0.0, 1, -1]])
    drawn = (three := Categorical(np.arange(3))).choose(logits.numpy(), three.noise(rng, 20_000))
    np.testing.assert_allclose(np.bincount(drawn) / 20_000, logits.softmax(1)[0], atol=0.01)
    outputs = torch.tensor([[2.0, -1]])
    drawn = Gaussian(1).choose(outputs.numpy(), Gaussian(1).noise(rng, 20_000))
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [2, np.exp(-1)], atol=0.01)
    entropy = Gaussian(1).log_prob_and_entropy(outputs, torch.zeros(1, 1))[1]
    assert entropy.item() == pytest.approx(torch.distributions.Normal(2, np.exp(-1)).entropy().item())


@pytest.mark.parametrize(("value", "error"), [(0.1, 0.9**2), (0.9, 0.8**2), (-0.5, 1.5**2)])
def test_value_clipping_takes_the_larger_squared_error(value, error):
    zero = torch.zeros(1)
    batch = {
        Columns.ACTION_LOGP: zero,
        Columns.ADVANTAGES: zero,
        Columns.VF_PREDS: zero,
        Columns.VALUE_TARGETS: zero + 1,
    }
    assert ppo_loss(Recipe(value_weight=1), batch, zero, zero, zero + value).item() == pytest.approx(error)


def test_a_bounded_critic_stays_between_zero_and_one():
    task, recipe, _ = set_up(LAVA, base="paper", bounded_critic=True)
    module = ActorCritic.create(task, recipe)
    for parameter in module.parameters():
        parameter.data *= 30
    network = DirectNetwork(module, by_row=True)
    _, values = network.forward(
        network.encode(np.random.default_rng(0).integers(9, size=(200, 7, 7, 3), dtype=np.uint8))
    )
    assert 0 <= values.min() < values.max() <= 1


@pytest.mark.parametrize("bootstrap", [False, True])
def test_the_runner_ends_stretches_where_it_should(bootstrap):
    """Episodes of three steps in stretches of four, with no reward: a TD target is γ·V of the next view, or 0."""
    recipe = {"envs": 2, "frames_per_round": 8, "minibatch": 8, "estimator": "td", "bootstrap_timeouts": bootstrap}
    batch = build(*set_up(DOOR_KEY, step_limit=3, **recipe)).env_runner.sample()
    goals, values = batch[Columns.VALUE_TARGETS].reshape(2, 4), batch[Columns.VF_PREDS].reshape(2, 4)
    np.testing.assert_allclose(goals[:, :2], 0.99 * values[:, 1:3], atol=1e-6)
    assert ((goals[:, 2] > 1e-3) == bootstrap).all()
    assert (goals[:, 3] > 1e-3).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_round_on_the_simulator_equals_one_on_minigrid(name):
    settings = {"actions": "all", "network": "conv", "bootstrap_timeouts": True}
    task, recipe, members = set_up(name, step_limit=20, **settings, **SHORT_ROUNDS)
    runners = [build(on, recipe, members).env_runner for on in (task, dataclasses.replace(task, family=None))]
    for _ in range(2):
        fast, slow = (one.sample() | one.episodes() | one.get_metrics() | {"played": one.played} for one in runners)
        for column in slow:
            np.testing.assert_allclose(fast[column], slow[column], atol=1e-5, err_msg=column)


def test_the_compiled_tanh_is_numpys():
    x = np.linspace(-12, 12, 9999, dtype=np.float32)[None]
    _add_bias_and_tanh(ours := x.copy(), 0 * x[0])
    np.testing.assert_allclose(ours, np.tanh(x.astype(float)), atol=5e-7)


def test_a_seed_repeats_and_another_differs():
    first, again, other = (weights_after(build(*set_up(LAVA, **SHORT_ROUNDS), seed), 3) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_rllib_can_save_and_restore_the_algorithm(tmp_path):
    algorithm = build(*set_up(LAVA, **SHORT_ROUNDS))
    trained = weights_after(algorithm, 2)
    restored = Algorithm.from_checkpoint(algorithm.save_to_path(str(tmp_path)))
    np.testing.assert_array_equal(weights_after(restored, 0), trained)
    assert not np.array_equal(weights_after(restored, 1), trained)
