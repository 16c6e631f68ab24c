"""RLlib's own PPO: as a trainer that equals the fast one, and with Vestige's two parts in someone's own config."""

import copy
import dataclasses

import numpy as np
import pytest
import torch
from ray.rllib.algorithms import ppo
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole

import vestige
from cases import DOOR_KEY, LAVA, MULTI_ROOM, SHORT_ROUNDS, first_training, planned, python_in, set_up
from vestige.agents.formats import rllib as checkpoints
from vestige.agents.ppo.module import FEATURES, VIEW_INDEX
from vestige.rllib import Advantages, CriticDefense
from vestige.runtime.parts import Defence
from vestige.runtime.store import Entry, Store
from vestige.training.ppo.algorithm import PPOConfig, Quiet
from vestige.training.rllib.algorithm import rllib_config

pytestmark = pytest.mark.usefixtures("cluster")


def batch_of(algorithm, episodes):
    learner = algorithm.learner_group._learner
    return learner._learner_connector(rl_module=learner.module, batch={}, episodes=episodes, shared_data={})


def sample_with_episodes(fast):
    """A round of the fast runner, and the same steps as RLlib's episodes."""
    runner, noted = fast.env_runner, []
    runner._keep_count = noted.append
    columns, (steps,) = runner.sample(), noted
    seen, episodes = columns[Columns.OBS][columns[VIEW_INDEX]], []
    outputs = fast.get_module().forward_train({Columns.OBS: torch.from_numpy(seen)})[Columns.ACTION_DIST_INPUTS]
    for index, (slot, step) in enumerate(np.ndindex(steps.rewards.shape)):
        if not step or episodes[-1].is_done:
            episodes.append(SingleAgentEpisode(observations=[seen[index]]))
        timed_out, bootstrap = steps.truncated[slot, step], runner.recipe.bootstrap_timeouts
        ended = bool(steps.terminated[slot, step] or (timed_out and not bootstrap))
        extra = {Columns.ACTION_LOGP: columns[Columns.ACTION_LOGP][index]}
        extra[Columns.ACTION_DIST_INPUTS] = outputs[index].detach().numpy()
        acted = steps.reached[slot, step], steps.actions[slot, step], steps.rewards[slot, step]
        episodes[-1].add_env_step(
            *acted, terminated=ended, truncated=bool(timed_out and not ended), extra_model_outputs=extra
        )
    return columns, [episode.to_numpy() for episode in episodes]


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        (LAVA, {"base": "paper", "l2": 0.01}),
        (DOOR_KEY, {"estimator": "td", "optimizer": "rmsprop"}),
        (MULTI_ROOM, {"estimator": "n-step", "bootstrap_timeouts": True, "standardise_advantages": True}),
        ("Pendulum-v1", {"value_clip": None}),
    ],
)
def test_both_trainers_give_the_same_advantages_loss_gradient_and_step(name, recipe):
    tight = {"clip": 0.02, "value_clip": 0.01, "entropy_weight": 0.05}  # so that both clips bite
    task, recipe, members = set_up(name, step_limit=12, **SHORT_ROUNDS | tight | recipe)
    members = dataclasses.replace(members, task=dataclasses.replace(task, family=None))  # a round holds whole views
    fast = PPOConfig().agent(recipe, dataclasses.replace(members, task=task), 0).build_algo()
    fast.env_runner.train_on(members)
    theirs = rllib_config(recipe, dataclasses.replace(members, task=task), 1, Defence()).build_algo()
    ours, module = fast.learner, theirs.learner.module[DEFAULT_MODULE_ID]
    module.set_state(ours.actor_critic.get_state())
    columns, episodes = sample_with_episodes(fast)
    batch = batch_of(theirs, episodes)[DEFAULT_MODULE_ID]
    assert len(episodes) > 2 * recipe.envs
    for column in Columns.ADVANTAGES, Columns.VALUE_TARGETS, Columns.VF_PREDS:
        np.testing.assert_allclose(batch[column][batch[Columns.LOSS_MASK]], columns[column], rtol=1e-4, atol=1e-5)

    whole = columns | {FEATURES: ours.network.encode(columns[Columns.OBS])}
    rows = ours._tensors(columns | {Columns.OBS: columns[Columns.OBS][columns[VIEW_INDEX]]})
    for _ in range(3):  # after the first step, the ratios and the values have moved
        losses = theirs.learner.compute_losses(
            fwd_out={DEFAULT_MODULE_ID: module.forward_train(batch)}, batch={DEFAULT_MODULE_ID: batch}
        )
        outputs = ours.actor_critic.forward_train(rows)
        loss = ours.compute_loss_for_module(
            module_id=DEFAULT_MODULE_ID, config=fast.config, batch=rows, fwd_out=outputs
        )
        torch.testing.assert_close(losses[DEFAULT_MODULE_ID], loss, rtol=1e-3, atol=1e-5)
        slow, quick = theirs.learner.compute_gradients(losses), ours.gradient(whole)
        flat = torch.cat([gradient.ravel() for gradient in slow.values()])
        torch.testing.assert_close(*quick.values(), flat, rtol=2e-3, atol=1e-4 * float(flat.abs().max()))
        sure = flat.abs() > 1e-3 * flat.abs().max()  # the optimizers scale up a gradient that is mere rounding
        theirs.learner.apply_gradients(theirs.learner.postprocess_gradients(slow))
        ours.apply_gradients(ours.postprocess_gradients(quick))
        stepped = torch.nn.utils.parameters_to_vector(module.parameters())
        torch.testing.assert_close(ours.optimised()["weights"][sure], stepped[sure], rtol=0, atol=2e-5)
        module.set_state(ours.actor_critic.get_state())


def test_rllib_learns_a_map_and_resumes_from_a_stored_checkpoint(tmp_path):
    recipe = {"trainer": "rllib", "envs": 8, "frames_per_round": 512, "minibatch": 128, "target_return": 0.6}
    job = first_training(planned({"task": MULTI_ROOM, "records": {"members": 1}, "recipe": recipe}))
    for _, progress in zip(range(3), job.run(), strict=False):
        checkpoint = progress.snapshot()
    assert progress.measure().keys() >= {"policy_loss", "value_loss", "entropy"}
    (store := Store(tmp_path)).put("checkpoints/latest", checkpoint)
    first, *_, agent = job.run(store.get("checkpoints/latest"))
    assert first.snapshot().arrays["optimizer/0/step"] > 1.2 * checkpoint.arrays["optimizer/0/step"]
    assert isinstance(agent, Entry) and agent.facts["learned"] and agent.facts["recipe"]["trainer"] == "rllib"
    assert agent.facts["frames"] < 30_000


@pytest.mark.long
def test_a_study_runs_on_rllib_with_critic_defense(tmp_path):
    recipe = SHORT_ROUNDS | {"trainer": "rllib", "max_frames": 512}
    settings = {"recipe": recipe, "defense": {"kind": "critic-noise"}, "shadows": 2, "attacks": ["critic-lr"]}
    results = vestige.run("smoke", settings, out=tmp_path / "out", store=tmp_path / "store")
    assert results["config"]["recipe"]["trainer"] == "rllib" and results["agents"]["trained"] == 6
    assert results["critic"]["member_correlation"] != results["twin"]["critic"]["member_correlation"]


def test_the_trainers_critic_has_the_defences_noise():
    plan = planned({"recipe": SHORT_ROUNDS | {"trainer": "rllib"}, "defense": {"kind": "critic-noise", "r": 0.5}})
    algorithm = rllib_config(plan.config.recipe, plan.specs[0].records, 0, plan.defence).build_algo()
    same = {Columns.OBS: torch.ones(4000, 7, 7, 3, dtype=torch.uint8)}
    values = algorithm.learner.module[DEFAULT_MODULE_ID].compute_values(same)
    assert (values == values.mode().values).float().mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("kind", ["dp-sgd", "dp-lsl", "distill", "weight-decay"])
def test_a_defence_that_changes_the_update_refuses_rllib(kind):
    with pytest.raises(vestige.UserError, match=f'{kind} needs recipe.trainer="fast"'):
        planned({"recipe": {"trainer": "rllib"}, "defense": {"kind": kind}})


def test_the_trainer_is_part_of_an_agents_key():
    keys = {
        first_training(planned({"recipe": recipe})).key for recipe in ({}, {"trainer": "fast"}, {"trainer": "rllib"})
    }
    assert len(keys) == 2


class Defended(CriticDefense, DefaultPPOTorchRLModule):
    r, value_range = 0.4, (0, 100)


def own_config(lstm=False):
    class Stock(Quiet, ppo.PPO):  # a remote runner could not import it from this file
        pass

    model = {"fcnet_hiddens": [8], "use_lstm": lstm, "lstm_cell_size": 8, "max_seq_len": 7}
    config = ppo.PPOConfig(Stock).environment("CartPole-v1").env_runners(num_env_runners=0, num_envs_per_env_runner=2)
    config.training(train_batch_size_per_learner=200, minibatch_size=100, num_epochs=1, lambda_=0.9, gamma=0.95)
    return config.rl_module(model_config=model).debugging(seed=0, log_sys_usage=False)


def two_agents(config):
    config.environment(MultiAgentCartPole, env_config={"num_agents": 2})
    return config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: "ab"[agent])


@pytest.mark.parametrize("make", [own_config, lambda: own_config(lstm=True), lambda: two_agents(own_config())])
@pytest.mark.parametrize(("estimator", "n_step", "lambda_"), [("gae", 5, 0.9), ("td", 5, 0.0), ("n-step", 10**4, 1.0)])
def test_the_connector_equals_rllibs_own_gae_where_that_can_compute_it(make, estimator, n_step, lambda_):
    stock, ours = make().training(lambda_=lambda_).build_algo(), Advantages(estimator, n_step=n_step).add_to(make())
    ours = ours.build_algo()
    ours.learner_group.set_weights(stock.learner_group.get_weights())
    episodes = stock.env_runner.sample(num_timesteps=200)
    expected, found = (
        batch_of(algorithm, [type(episode).from_state(copy.deepcopy(episode.get_state())) for episode in episodes])
        for algorithm in (stock, ours)
    )
    for name, columns in found.items():
        real = columns[Columns.LOSS_MASK]
        torch.testing.assert_close(
            columns[Columns.VALUE_TARGETS][real], expected[name][Columns.VALUE_TARGETS][real], rtol=1e-4, atol=1e-4
        )
        assert float(columns[Columns.ADVANTAGES][real].std()) == pytest.approx(1, abs=0.02)


def test_the_manuals_example_trains_an_lstm_with_a_remote_runner_and_can_be_restored(tmp_path):
    names = {"PPOConfig": lambda: own_config().env_runners(num_cpus_per_env_runner=0)}  # idle workers hold the CPUs
    exec(python_in("docs/rllib.md", "Advantages(").replace("from ray.rllib.algorithms.ppo import PPOConfig", ""), names)
    algorithm = names["config"].build_algo()
    try:
        assert algorithm.env_runner_group.num_remote_env_runners() == 1 and algorithm.get_module().is_stateful()
        assert np.isfinite(algorithm.train()["learners"][DEFAULT_MODULE_ID]["vf_loss"])
        algorithm.save_to_path(tmp_path)
    finally:
        algorithm.stop()
    restored = ppo.PPO.from_checkpoint(tmp_path)
    try:
        assert isinstance(restored.learner_group._learner._learner_connector.connectors[-1], Advantages)
        assert isinstance(restored.get_module(), CriticDefense)
    finally:
        restored.stop()


def test_critic_defense_noises_its_share_of_the_values_and_an_audit_of_the_checkpoint_sees_through_it(tmp_path):
    algorithm = own_config().rl_module(rl_module_spec=RLModuleSpec(module_class=Defended)).build_algo()
    algorithm.train()
    algorithm.save_to_path(tmp_path)
    module = RLModule.from_checkpoint(tmp_path / "learner_group/learner/rl_module" / DEFAULT_MODULE_ID)
    values = module.compute_values({Columns.OBS: torch.ones(4000, 4)})
    exact = values.mode().values
    assert (values == exact).float().mean() == pytest.approx(0.6, abs=0.04)
    assert values.min() >= 0 and values.max() <= 100 and 15 < ((values - exact) % 100).max() <= 16
    seen = checkpoints.read(tmp_path).model(np.ones((50, 4), np.float32), None)["value"]
    torch.testing.assert_close(seen, exact.expand(50))


def test_the_parts_refuse_what_would_silently_do_nothing_or_harm():
    class Narrow(CriticDefense, DefaultPPOTorchRLModule):
        pass

    with pytest.raises(vestige.UserError, match="Set value_range"):
        own_config().rl_module(rl_module_spec=RLModuleSpec(module_class=Narrow)).build_algo().train()
    with pytest.raises(vestige.UserError, match=r"add_to\(config\)"):
        own_config().learners(learner_connector=lambda *_: Advantages("td")).build_algo().train()
    with pytest.raises(vestige.UserError, match="must come first"):
        type("Late", (DefaultPPOTorchRLModule, CriticDefense), {})
    with pytest.raises(vestige.UserError, match="its own compute_values"):
        type("Own", (Defended,), {"compute_values": lambda *_: 0})
    with pytest.raises(vestige.UserError, match="between 0 and 1"):
        type("Loud", (Defended,), {"r": 30})
    with pytest.raises(vestige.UserError, match="choose from td, n-step, gae"):
        Advantages("monte-carlo")
