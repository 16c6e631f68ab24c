"""RLlib's checkpoints act in an audit as RLlib's own runner does."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.algorithms import appo, dqn, ppo, sac
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.connectors.module_to_env import GetActions
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.multi_agent_env import make_multi_agent

import vestige
from audit_cases import played
from vestige import UserError
from vestige.agents.formats import open_agent
from vestige.records.tasks import online_task

SEEDS, TAKEN = range(3), []
SMALL = {"fcnet_hiddens": [16]}
LSTM = SMALL | {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 4}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(cluster, tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


class Watched(gym.Wrapper):
    """Once `TAKEN` has been emptied, it plays the seeds in turn."""

    def __init__(self, config):
        super().__init__(gym.make(config["id"]))

    def reset(self, **ignored):
        return self.env.reset(seed=len(TAKEN) // 3)

    def step(self, action):
        TAKEN.append(action)
        return self.env.step(action)


def with_history(env, spaces, device):
    return [PrevActionsPrevRewards(n_prev_rewards=1, n_prev_actions=1), FlattenObservations()]


def on_policy(kind=ppo.PPOConfig):
    return kind().training(train_batch_size_per_learner=24, minibatch_size=12, num_epochs=2, lr=0.02, gamma=0.9)


def off_policy(kind):
    return kind().training(train_batch_size_per_learner=8, num_steps_sampled_before_learning_starts=8, gamma=0.9)


CASES = {
    "PPO": (on_policy, "Corridor-v0", SMALL, None),
    "continuous PPO": (on_policy, "Steered-v0", SMALL, None),
    "PPO behind a filter": (on_policy, "Steered-v0", SMALL, lambda env, spaces, device: MeanStdFilter()),
    "PPO with an LSTM": (on_policy, "Steered-v0", LSTM, None),
    "PPO with an LSTM and its history": (on_policy, "Corridor-v0", LSTM, with_history),
    "APPO": (lambda: appo.APPOConfig().training(train_batch_size_per_learner=24, gamma=0.9), "Steered-v0", SMALL, None),
    "DQN": (lambda: off_policy(dqn.DQNConfig), "Corridor-v0", SMALL, None),
    "SAC": (lambda: off_policy(sac.SACConfig), "Steered-v0", SMALL, None),
}


def saved(name, trains=True):
    """The greedy actions of the algorithm that is saved as `checkpoint`."""
    make, env, model, connector = CASES[name]
    config = make().environment(Watched, env_config={"id": env}).rl_module(model_config=model).debugging(seed=0)
    config.env_runners(num_env_runners=0, env_to_module_connector=connector).learners(num_learners=0)
    algorithm = config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=24).build_algo()
    if trains:
        algorithm.train()
    algorithm.save_to_path(str(folder := Path("checkpoint").resolve()))
    # APPO's learner runs in a thread, and may have moved on since.
    weights = RLModule.from_checkpoint(str(folder / "learner_group/learner/rl_module/default_policy")).get_state()
    algorithm.env_runner.set_state({"rl_module": weights})
    for one in algorithm.env_runner._env_to_module[MeanStdFilter]:
        one._update_stats = False
    TAKEN.clear()
    algorithm.env_runner.sample(num_episodes=len(SEEDS), explore=False)
    algorithm.stop()
    # RLlib squashes what SAC samples, but not its greedy action. The audit squashes both.
    return 2 * np.tanh(np.array(TAKEN) / 2) if name == "SAC" else np.array(TAKEN)


def audit(path, env, **options):
    Path("members.txt").write_text("0-9")
    Path("others.txt").write_text("10-19")
    return vestige.audit(
        path, env=env, members="members.txt", non_members="others.txt", out="out", quiet=True, **options
    )


@pytest.mark.parametrize("name", CASES)
def test_a_checkpoint_acts_as_rllibs_own_runner_does(name):
    expected, env = saved(name), CASES[name][1]
    agent, steps = played("checkpoint", env, SEEDS)
    np.testing.assert_allclose(steps["actions"], expected, atol=1e-5)
    assert (agent.estimator.gamma, np.ptp(steps["values"]) > 0) == (0.9, True)
    if name in ("continuous PPO", "SAC"):
        with pytest.raises(UserError, match="--trust-pickle"):
            audit("checkpoint", env)
        assert "critic" in audit("checkpoint", env, trust_pickle=True, export_policy="policy")["release"]
        np.testing.assert_allclose(played("policy", env, SEEDS)[1]["actions"], expected, atol=1e-5)


def test_a_module_gets_its_checkpoints_connectors_and_alone_is_never_cleared():
    expected = saved("PPO behind a filter")
    (module,) = (one for one in Path("checkpoint/learner_group/learner/rl_module").iterdir() if one.is_dir())
    np.testing.assert_allclose(played(module, "Steered-v0", SEEDS)[1]["actions"], expected, atol=1e-5)
    shutil.copytree(module, "alone")
    assert "behind connectors" in open_agent("alone", None, trust_pickle=True).unchecked
    shutil.rmtree("checkpoint/env_runner")
    with pytest.raises(UserError, match="env_to_module_connector is missing"):
        open_agent("checkpoint", None, trust_pickle=True)


def test_a_connector_that_changes_the_actions_is_named():
    config = on_policy().environment(Watched, env_config={"id": "Corridor-v0"})
    config.env_runners(num_env_runners=0, module_to_env_connector=lambda env, spaces: GetActions())
    (algorithm := config.build_algo()).save_to_path(str(Path("checkpoint").resolve()))
    algorithm.stop()
    with pytest.raises(UserError, match="from the module to the environment"):
        open_agent("checkpoint", None, trust_pickle=True)


@pytest.mark.parametrize("layout", ["no local runner", "two policies"])
def test_the_filter_of_another_layout_is_the_one_that_training_used(layout):
    several, config = layout == "two policies", on_policy().rl_module(model_config=SMALL)
    config.env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter(multi_agent=several))
    if several:
        config.environment(make_multi_agent("CartPole-v1"), env_config={"num_agents": 2}).env_runners(num_env_runners=0)
        config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    else:
        config.environment("CartPole-v1").env_runners(
            num_env_runners=1, create_local_env_runner=False, num_cpus_per_env_runner=0
        )
    (algorithm := config.build_algo()).train()
    place = Path(algorithm.save_to_path(Path("checkpoint").resolve()))
    (filters,) = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner._env_to_module[MeanStdFilter][0]._filters, local_env_runner=several
    )
    module, scaled = algorithm.get_module("p1" if several else "default_policy"), filters[1 if several else None]
    algorithm.stop()
    seen = np.random.default_rng(0).normal(0, 0.05, (5, 4)).astype("f")
    inputs = torch.tensor(np.array([scaled(row, update=False) for row in seen]), dtype=torch.float32)
    expected = module.forward_inference({"obs": inputs})["action_dist_inputs"].softmax(1).detach()
    agent = open_agent(str(place / "learner_group/learner/rl_module/p1" if several else place), None, True)
    agent.fit(online_task("CartPole-v1"))
    np.testing.assert_allclose(agent.answer(seen, agent.initial_state(5))["probabilities"], expected, atol=1e-5)
