"""Agents that the real libraries trained and saved."""

import json
import pickle
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, PPO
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
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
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


def test_an_agent_that_may_be_fed_wrongly_is_cleared_only_by_its_expected_return(monkeypatch):
    def unchecked(*arguments):
        return replace(open_agent(*arguments), unchecked="It may be fed wrongly.")

    monkeypatch.setattr("vestige.agents.outside_ensemble.open_agent", unchecked)
    assert audit("audit_cases:by_rule", members=range(400))["reason"] == "It may be fed wrongly."
    assert audit("audit_cases:by_rule", members=range(400), expected_return=1.9)["verdict"] == "no-leak-detected"


class Starter(nn.Module):
    """The layout of rl-starter-files' model, which is no package."""

    def __init__(self, memory=False, text=False):
        super().__init__()
        layers = nn.Conv2d(3, 16, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 2), nn.ReLU(), nn.Conv2d(32, 64, 2)
        self.image_conv, width = nn.Sequential(*layers, nn.ReLU(), nn.Flatten()), 64 + 128 * text
        self.memory_rnn = nn.LSTMCell(64, 64) if memory else None
        if text:
            self.word_embedding, self.text_rnn = nn.Embedding(100, 32), nn.GRU(32, 128, batch_first=True)
        self.actor, self.critic = (nn.Sequential(nn.Linear(width, 64), nn.Tanh(), nn.Linear(64, n)) for n in (7, 1))

    def forward(self, views, words, memory):
        features = self.image_conv(torch.tensor(views).float().transpose(1, 3).transpose(2, 3))
        if self.memory_rnn:
            features = (memory := self.memory_rnn(features, memory))[0]
        if hasattr(self, "text_rnn"):
            features = torch.hstack([features, self.text_rnn(self.word_embedding(words))[1][-1]])
        return self.actor(features).softmax(1), self.critic(features).ravel(), memory


@pytest.mark.parametrize(("memory", "text"), [(False, False), (True, False), (True, True)])
@torch.no_grad()
def test_a_status_pt_answers_as_its_model_does(memory, text):
    model, vocabulary = Starter(memory, text), {"go": 1, "to": 2, "the": 3, "ball": 4}
    torch.save({"model_state": model.state_dict(), "vocab": vocabulary}, "status.pt")
    agent = open_agent("status.pt", None, trust_pickle=False)
    agent.fit(open_task(gym.spec("MiniGrid-GoToObject-6x6-N2-v0"), None, [pickle.dumps(agent.wrapper)] * (not text)))
    state, own = agent.initial_state(2), None
    for views in np.random.default_rng(0).integers(9, size=(3, 2, 7, 7, 3), dtype=np.uint8):
        seen = {"image": views, "mission": np.array(["Go to the ball", "go to the key"])} if text else views
        state = (answers := agent.answer(seen, state)).get("state")
        chances, values, own = model(views, torch.tensor([[1, 2, 3, 4], [1, 2, 3, 5]]), own)
        np.testing.assert_allclose(answers["probabilities"], chances, atol=1e-5)
        np.testing.assert_allclose(answers["values"], values, atol=1e-5)
    assert (
        "critic" in audit("status.pt", "MiniGrid-GoToObject-6x6-N2-v0", range(3), step_limit=3, rollouts=1)["release"]
    )


def test_a_status_pt_is_read_as_weights_alone():
    status = {"num_frames": np.int64(5), "model_state": Starter().state_dict(), "goals": [np.zeros((7, 7, 3))]}
    torch.save(status, "status.pt", _use_new_zipfile_serialization=False)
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
