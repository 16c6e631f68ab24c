"""Training to a criterion, and probing the result."""

import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv

from cases import FAMILIES, MULTI_ROOM, SHORT_ROUNDS, finish, first_training, planned, set_up
from vestige import UserError
from vestige.agents.agent import RandomAgent
from vestige.agents.ppo.agent import PPOAgent
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.rollouts import roll_out
from vestige.probes.played import probe_starts, signals_in
from vestige.runtime.store import Entry
from vestige.training.ppo import runner
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec
from vestige.workflows.study.competence import incompetent
from vestige.workflows.study.config import configure
from vestige.workflows.study.plan import make_plan
from vestige_analysis.signals import Signals

pytestmark = pytest.mark.usefixtures("cluster")


def train(name, records=6, seed=0, **recipe):
    _, recipe, starts = set_up(name, records, **recipe)
    return finish(PPOTrainer(recipe).jobs({0: Spec("agent", starts, seed)})[0])


def job_and_members(task):
    recipe = SHORT_ROUNDS | {"max_frames": 2048}
    plan = make_plan(*configure({"task": task, "step_limit": 8, "records": {"members": 5}, "recipe": recipe}))
    return first_training(plan), plan.pool.where(plan.member[0])


@pytest.mark.parametrize("name", FAMILIES)
def test_training_only_ever_resets_to_member_maps(name, monkeypatch):
    started, play = set(), runner.play

    def watched(simulator, *arguments):
        played, views = play(simulator, *arguments)
        started.update((simulator.maps[n].tobytes(), tuple(simulator.starts[n, :3])) for n in played.playing.flat)
        return played, views

    monkeypatch.setattr(runner, "play", watched)
    job, members = job_and_members(name)
    finish(job)
    assert started == {(record.grid.tobytes(), record.pose) for record in members}


def test_the_ordinary_path_only_ever_resets_to_member_seeds(monkeypatch):
    job, members = job_and_members("CartPole-v1")
    seeds, reset = set(), CartPoleEnv.reset
    monkeypatch.setattr(CartPoleEnv, "reset", lambda env, seed, options: (seeds.add(seed), reset(env, seed=seed))[1])
    finish(job)
    assert seeds == {record.seed for record in members}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_default_recipe_learns_and_stops_at_its_criterion(name):
    agent = train(name, records=40)
    recipe, (frames, final) = agent.facts["recipe"], agent.arrays["curve"][-1]
    assert agent.facts["learned"]
    assert final >= recipe["target_return"]
    assert frames < recipe["max_frames"]


@pytest.mark.parametrize("recipe", [{"estimator": "td"}, {"estimator": "n-step"}, {"base": "paper"}])
def test_the_other_estimators_and_the_papers_recipe_learn(recipe):
    """TD learns with about half of all seeds."""
    assert any(train(MULTI_ROOM, seed=seed, max_frames=400_000, **recipe).facts["learned"] for seed in range(2, 8))


def test_the_ordinary_path_learns():
    assert train("CartPole-v1", target_return=80, max_frames=60_000).facts["learned"]


def test_min_frames_trains_on_past_the_criterion():
    frames = [
        train(MULTI_ROOM, target_return=0, min_frames=least, **SHORT_ROUNDS).facts["frames"] for least in (0, 10_240)
    ]
    assert frames[0] < frames[1] == 10_240


def test_a_bounded_critic_refuses_returns_outside_its_range():
    with pytest.raises(UserError, match="bounded_critic needs returns from 0 to 1"):
        train("CartPole-v1", bounded_critic=True)


def test_the_key_follows_all_that_decides_an_agent():
    def key(**settings):
        return first_training(make_plan(*configure(settings))).key

    changes = [
        {},
        {"seed": 1},
        {"step_limit": 99},
        {"recipe": {"gamma": 0.9}},
        {"records": {"members": 39}},
        {"device": "gpu"},
    ]
    assert len({key(**change) for change in changes}) == len(changes)
    assert key(workers=1, shadows=9, rollouts=3, recipe={"attempts": 5}, records={"public": 3}) == key()


@pytest.mark.parametrize("name", [MULTI_ROOM, "CartPole-v1"])
def test_the_probe_equals_a_plain_loop_over_the_real_environment(name):
    task, recipe, records = set_up(name, 3, step_limit=12, gae_lambda=1)
    torch.manual_seed(1)
    module = ActorCritic.create(task, recipe)
    module.actor[-1].weight.data *= 1e8  # one action in each view, so that both sides take the same
    signals = signals_in(probe_starts(PPOAgent(module), records, 2, np.random.default_rng(0)))

    env, values, returns = task.make(), [], []
    for record in np.repeat(records.records, 2):
        (view, _), rewards, ended = env.reset(seed=record.seed), [], False
        while not ended:
            batch = {"obs": torch.from_numpy(view[None])}
            values.append(module.compute_values(batch).item())
            action = module.policy.for_task(module.forward_inference(batch)["action_dist_inputs"].argmax(1).numpy())
            view, reward, terminated, truncated, _ = env.step(int(action[0]))
            rewards.append(reward)
            ended = terminated or truncated
        if recipe.bootstrap_timeouts and not terminated:
            rewards[-1] += recipe.gamma * module.compute_values({"obs": torch.from_numpy(view[None])}).item()
        returns += [sum(recipe.gamma**k * r for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]
    assert signals.lengths.shape == (3, 2)
    np.testing.assert_allclose(signals.values, values, atol=1e-5)
    np.testing.assert_allclose(signals.rewards_to_go, returns, atol=1e-4)


@pytest.mark.parametrize(
    ("task", "estimator", "network", "optimizer"),
    [
        ("vestige/MultiRoom-N2-S10-v0", "td", "conv", "rmsprop"),
        ("vestige/FourRooms-S13-v0", "n-step", "conv", "adam"),
        ("MiniGrid-DoorKey-8x8-v0", "gae", "one-hot", "adam"),
    ],
)
def test_the_authors_setting_has_a_fixed_length_that_follows_max_frames(task, estimator, network, optimizer):
    for more in {}, {"max_frames": 8192}, {"max_frames": 10**7}:
        config, opened = configure({"task": task, "recipe": {"base": "paper-code", "estimator": estimator} | more})
        recipe = config.recipe
        assert opened.family and (recipe.network, recipe.optimizer, recipe.l2) == (network, optimizer, 0)
        assert recipe.min_frames == recipe.max_frames == more.get("max_frames", recipe.max_frames)


def test_the_authors_setting_is_only_for_their_tasks():
    with pytest.raises(UserError, match="is for MultiRoom, DoorKey"):
        configure({"task": "CartPole-v1", "recipe": {"base": "paper-code"}})


def test_an_agent_that_does_no_better_than_a_random_walk_under_a_long_step_limit_is_not_competent():
    plan = planned(
        {"task": "vestige/FourRooms-S13-v0", "step_limit": 10_000, "shadows": 1, "recipe": {"base": "paper-code"}}
    )
    walk = roll_out(RandomAgent(plan.task.action_space, 1), plan.pool, 2, np.random.default_rng(0))["returns"]
    agents = dict.fromkeys(["target", "shadow"], Entry({"curve": np.ones((1, 2))}, {"learned": False}))
    assert walk.mean() > plan.config.recipe.target_return / 2
    assert incompetent(plan, agents, [Signals(returns=walk), Signals(returns=0 * walk + 0.95)]) == ["target"]
