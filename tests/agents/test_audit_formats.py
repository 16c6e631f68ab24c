"""Agents that the real libraries trained and saved."""

import json
import pickle
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import vestige
from audit_cases import OnSeeds
from cases import MULTI_ROOM
from vestige import UserError
from vestige.agents.formats import open_agent
from vestige.records.tasks import open_task

CORRIDOR, STEERED = "audit_cases:Corridor-v0", "audit_cases:Steered-v0"
FIRST = 7_654_300
MEMBERS, SEEN = range(FIRST, FIRST + 30), np.random.default_rng(0).normal(size=(9, 16)).astype("float32")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit(agent, env=CORRIDOR, members=MEMBERS, **options):
    Path("members.txt").write_text("\n".join(map(str, members)))
    return vestige.audit(agent, env=env, members="members.txt", out="out", quiet=True, **options)


def greedy(path, env, vecnormalize=None, seen=SEEN):
    task = open_task(gym.spec(env.partition(":")[2]), None, [])
    agent = open_agent(str(path), vecnormalize, trust_pickle=True).fit(task)
    actions = agent.for_task(agent.choose(agent.answer(seen), np.random.default_rng(0), greedy=True)["actions"])
    return actions.clip(-2, 2)


@pytest.fixture(scope="module")
def memoriser(tmp_path_factory):
    model = PPO("MlpPolicy", OnSeeds(MEMBERS), n_steps=256, batch_size=128, learning_rate=0.005, seed=0).learn(5000)
    model.save(path := tmp_path_factory.mktemp("sb3") / "planted-name.zip")
    return path


def test_an_agent_that_memorised_leaks_and_with_made_up_members_does_not(memoriser):
    results = audit(memoriser, trust_pickle=True, expected_return=2.9)
    assert [judged["verdict"] for judged in results["release"].values()] == ["leaks"] * 3
    public = Path("out/results.json").read_text() + Path("out/report.html").read_text()
    assert not re.search(r"planted|(?<![\d.])76543\d\d", public)
    assert str(FIRST) in Path("out/private/exposure.csv").read_text()
    assert audit(memoriser, members=range(400), trust_pickle=True)["verdict"] == "no-leak-detected"


def test_the_export_acts_the_same_in_plain_sb3_and_holds_neither_critic_nor_observations(memoriser):
    audit(memoriser, trust_pickle=True, export_policy="policy.zip")
    before, after = PPO.load(memoriser), PPO.load("policy.zip")
    np.testing.assert_array_equal(*(model.predict(SEEN, deterministic=True)[0] for model in (before, after)))
    assert not any(weight.any() for weight in after.policy.mlp_extractor.value_net.parameters())
    assert not after.policy.optimizer.state
    assert json.loads(zipfile.ZipFile("policy.zip").read("data"))["_last_obs"] is None
    results = audit("policy.zip", trust_pickle=True)
    assert (list(results["release"]), results["subject"]["contents"]) == (["policy", "behaviour"], [])
    with pytest.raises(UserError, match="would be overwritten"):
        audit(memoriser, trust_pickle=True, export_policy="policy.zip")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trust_pickle": False}, "pass --trust-pickle"),
        ({"env": STEERED}, "actions are discrete, 2 of them, and the environment's continuous"),
        ({"env": "CartPole-v1"}, "of shape (16,), and the environment's continuous, of shape (4,)"),
    ],
)
def test_a_mismatch_is_named_before_any_work(memoriser, options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        audit(memoriser, **{"trust_pickle": True} | options)


def test_other_algorithms_of_sb3_are_refused():
    DQN("MlpPolicy", OnSeeds(MEMBERS), buffer_size=10).save("dqn.zip")
    with pytest.raises(UserError, match="only PPO and A2C"):
        audit("dqn.zip", trust_pickle=True)


@pytest.mark.parametrize("squashed", [False, True])
def test_a2c_with_continuous_actions_behind_vecnormalize(squashed):
    env = VecNormalize(DummyVecEnv([lambda: OnSeeds(MEMBERS, continuous=True)]))
    model = A2C("MlpPolicy", env, use_sde=squashed, policy_kwargs={"squash_output": squashed}, seed=0).learn(100)
    model.save("a2c.zip")
    env.save("norm.pkl")
    with pytest.raises(UserError, match="--vecnormalize"):
        audit("a2c.zip", STEERED, trust_pickle=True)
    results = audit("a2c.zip", STEERED, trust_pickle=True, vecnormalize="norm.pkl", export_policy="policy.zip")
    assert "in the VecNormalize file, the last observations" in results["subject"]["contents"]
    expected = model.predict(env.normalize_obs(SEEN), deterministic=True)[0]
    for path, norm in ("a2c.zip", "norm.pkl"), ("policy.zip", "policy.vecnormalize.pkl"):
        np.testing.assert_allclose(greedy(path, STEERED, Path(norm)), expected, atol=1e-5)
    with pytest.raises(UserError, match="--vecnormalize"):
        audit("policy.zip", STEERED, trust_pickle=True)
    assert not len(VecNormalize.load("policy.vecnormalize.pkl", env.venv).old_obs)


TAKEN = []


class Watched(OnSeeds):
    def __init__(self, config):
        super().__init__(MEMBERS, config["continuous"])

    def step(self, action):
        TAKEN.append((self.env.views[self.env.place], action))
        return super().step(action)


@pytest.mark.parametrize("continuous", [False, True])
def test_an_rllib_checkpoint_acts_as_rllibs_own_runner_does(cluster, tmp_path, continuous):
    config = (
        PPOConfig()
        .environment(Watched, env_config={"continuous": continuous})
        .env_runners(num_env_runners=0)
        .debugging(seed=0)
    )
    algorithm = config.training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=2, lr=0.01).build_algo()
    algorithm.train()
    algorithm.save_to_path(str(tmp_path / "checkpoint"))
    TAKEN.clear()
    algorithm.env_runner.sample(num_episodes=3, explore=False)
    algorithm.stop()
    env = STEERED if continuous else CORRIDOR
    with pytest.raises(UserError, match="--trust-pickle"):
        audit("checkpoint", env)
    assert "critic" in audit("checkpoint", env, trust_pickle=True, export_policy="policy")["release"]
    seen, actions = map(np.array, zip(*TAKEN, strict=True))
    for path in "checkpoint", "policy":
        np.testing.assert_allclose(greedy(path, env, seen=seen), actions, atol=1e-5)


def test_a_module_is_held_to_its_checkpoints_connectors_and_alone_is_never_cleared(cluster, tmp_path):
    config = PPOConfig().environment(Watched, env_config={"continuous": False})
    config.env_runners(num_env_runners=0, env_to_module_connector=lambda env, spaces, device: MeanStdFilter())
    (algorithm := config.build_algo()).save_to_path(str(tmp_path / "checkpoint"))
    algorithm.stop()
    (module,) = (one for one in Path("checkpoint/learner_group/learner/rl_module").iterdir() if one.is_dir())
    for path in "checkpoint", module:
        with pytest.raises(UserError, match="connectors of its own"):
            audit(path, trust_pickle=True)
    shutil.copytree(module, "alone")
    assert "behind connectors" in open_agent("alone", None, trust_pickle=True).unchecked


def test_an_agent_that_may_be_fed_wrongly_is_cleared_only_by_its_expected_return(monkeypatch):
    def unchecked(*arguments):
        return replace(open_agent(*arguments), unchecked="It may be fed wrongly.")

    monkeypatch.setattr("vestige.workflows.audit.plan.open_agent", unchecked)
    assert audit("audit_cases:by_rule", members=range(400))["reason"] == "It may be fed wrongly."
    assert audit("audit_cases:by_rule", members=range(400), expected_return=1.9)["verdict"] == "no-leak-detected"


class Starter(nn.Module):
    """The layout of rl-starter-files' model, which is no package."""

    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(3, 16, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 2), nn.ReLU(), nn.Conv2d(32, 64, 2)
        self.image_conv = nn.Sequential(*layers, nn.ReLU(), nn.Flatten())
        self.actor, self.critic = (nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n)) for n in (7, 1))


def test_a_status_pt_is_read_as_weights_alone():
    model, views = Starter(), np.random.default_rng(0).integers(9, size=(5, 7, 7, 3), dtype=np.uint8)
    status = {"num_frames": np.int64(5), "model_state": model.state_dict(), "goals": [views]}
    torch.save(status, "status.pt", _use_new_zipfile_serialization=False)
    features = model.image_conv(torch.tensor(views).float().transpose(1, 3).transpose(2, 3))
    agent = open_agent("status.pt", None, trust_pickle=False).model
    torch.testing.assert_close(
        (agent.policy(views), agent.value(views)), (model.actor(features).softmax(1), model.critic(features))
    )
    results = audit("status.pt", "MiniGrid-LavaGapS7-v0", range(3), step_limit=5, export_policy="policy.pt")
    assert "may hold observations" in results["subject"]["contents"][0]
    Starter().load_state_dict(torch.load("policy.pt")["model_state"])

    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    torch.save(status | {"trap": Trap()}, "status.pt", pickle_module=pickle)
    with pytest.raises(UserError, match="never unpickled"):
        audit("status.pt", trust_pickle=True)
    assert not Path("sprung").exists()


def test_one_of_our_own(smoke):
    private = json.loads((smoke / "run/private/results.json").read_text())
    members = [record["seed"] for record in private["records"] if record["member"][0]]
    expected = private["utility"]["member_return"]
    results = audit(smoke / "store" / private["stored"]["target 1"], MULTI_ROOM, members, export_policy="policy")
    assert results["utility"]["member_return"] == pytest.approx(expected, abs=0.05)
    assert results["attacks"]["cross-fitted"]["auc"] > 0.6
    assert "seed" not in json.loads(Path("policy/manifest.json").read_text())["facts"]
