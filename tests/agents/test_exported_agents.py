"""ONNX, torch.export and TorchScript files, exported as each library's own documentation does; and plain networks."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO, SAC
from torch import nn

import vestige
from audit_cases import played
from offline_cases import logged, trained
from vestige import UserError
from vestige.agents.formats import open_agent
from vestige.agents.model import Hints
from vestige.probes.logged import probe_log
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import online_task

SEEDS, ONE = range(5), (torch.zeros(1, 16),)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)  # such checks cannot be exported


class Calling(nn.Module):
    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, observation):
        return self.call(self.inner, observation)


def greedily(policy):
    return Calling(policy, lambda policy, observation: policy(observation, deterministic=True))


def exported(network, form, example=ONE, **options):
    if form == "pt2":
        torch.export.save(torch.export.export(network, example), path := "agent.pt2")
    elif form == "traced":
        torch.jit.save(torch.jit.trace(network, example), path := "agent.pt")
    else:
        torch.onnx.export(network, example, path := "agent.onnx", dynamo=form == "dynamo", verbose=False, **options)
    return path


def saved(kind, env, policy="MlpPolicy", **settings):
    (model := kind(policy, env, seed=0, **settings)).save("agent.zip")
    model.policy.set_training_mode(False)
    return model.policy, played("agent.zip", env, SEEDS)[1]


@pytest.mark.parametrize(
    ("env", "form"),
    [("Corridor-v0", "dynamo"), ("Steered-v0", "onnx"), ("Corridor-v0", "pt2"), ("Steered-v0", "traced")],
)
def test_an_actor_critic_of_sb3_gives_its_sources_actions_and_values(env, form):
    policy, source = saved(PPO, env)
    _, steps = played(exported(greedily(policy), form), env, SEEDS)
    for name in "actions", "values", "rewards_to_go":
        np.testing.assert_allclose(steps[name], source[name], atol=1e-5)


def test_a_squashed_actor_is_rescaled_to_the_task_and_says_so():
    policy, source = saved(SAC, "Steered-v0", buffer_size=9)
    agent, steps = played(path := exported(greedily(policy.actor), "onnx"), "Steered-v0", SEEDS)
    np.testing.assert_allclose(steps["actions"], source["actions"], atol=1e-5)
    assert "--no-rescale-actions" in agent.notes[-1]
    as_given = played(path, "Steered-v0", SEEDS, {"rescale_actions": False})[1]["actions"]
    np.testing.assert_allclose(2 * as_given, source["actions"], atol=1e-5)


def test_scores_that_may_be_logits_or_q_values_must_be_named():
    policy, source = saved(DQN, "Corridor-v0", buffer_size=9)
    path = exported(policy.q_net, "onnx", output_names=["scores"], input_names=["x"], dynamic_axes={"x": [0]})
    with pytest.raises(UserError, match="--output logits=scores or --output q=scores"):
        played(path, "Corridor-v0", SEEDS)
    with pytest.raises(UserError, match=re.escape("no such output. It has scores of shape (2,)")):
        played(path, "Corridor-v0", SEEDS, {"outputs": {"q": "score"}})
    steps = played(path, "Corridor-v0", SEEDS, {"outputs": {"q": "scores"}})[1]
    np.testing.assert_allclose(steps["q_values"], source["q_values"], atol=1e-5)


def test_a_dict_is_fed_by_the_names_of_the_inputs():
    policy, source = saved(PPO, "Cluttered-v0", "MultiInputPolicy")
    example = ({"room": torch.zeros(1).long(), "near": torch.zeros(1, 3)},)
    steps = played(exported(greedily(policy), "pt2", example), "Cluttered-v0", SEEDS)[1]
    np.testing.assert_array_equal(steps["actions"], source["actions"])
    with pytest.raises(UserError, match="export it with the keys as the names"):
        played(exported(greedily(policy), "onnx", (*example, {}), input_names=["a", "b"]), "Cluttered-v0", SEEDS)


def test_a_memory_goes_from_the_state_outputs_to_the_state_inputs():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.GRUCell(16, 2)

        def initial_state(self, count):
            return torch.zeros(count, 2)

        def forward(self, observation, state):
            state = self.cell(observation.reshape(-1, 16), state)
            return {"logits": 2 * state, "state": state}

    names = {"input_names": ["obs", "state_in_h"], "output_names": ["action_dist_inputs", "state_out_h"]}
    path = exported(network := Recurrent(), "onnx", (torch.zeros(1, 1, 16), torch.zeros(1, 2)), **names)
    (env := gym.make("Corridor-v0")).reset(seed=0)
    state, expected = network.initial_state(1), []
    for view in env.unwrapped.views[:3]:
        state = (outputs := network(torch.tensor(view), state))["state"]
        expected.append(outputs["logits"].softmax(1).detach()[0])
    np.testing.assert_allclose(played(path, "Corridor-v0", [0])[1]["probabilities"], expected, atol=1e-5)
    globals()["RECURRENT"] = network
    np.testing.assert_allclose(
        played(f"{__name__}:RECURRENT", "Corridor-v0", [0])[1]["probabilities"], expected, atol=1e-5
    )


@pytest.mark.parametrize("name", ["td3+bc", "discrete-cql"])
def test_d3rlpys_saved_policy_chooses_what_its_agent_predicts(name):
    agent, data = trained(name, bound=2)
    agent.save_policy("policy.pt")
    log = Dataset("log", data)
    opened = open_agent("policy.pt", None, trust_pickle=True).fit_log(log)
    expected = agent.predict(log.usable.steps("observations"))
    np.testing.assert_allclose(probe_log(opened, log.usable, 0)["chosen"].reshape(expected.shape), expected, atol=1e-5)
    with pytest.raises(UserError, match="--trust-pickle"):
        open_agent("policy.pt", None, trust_pickle=False)


def test_an_onnx_with_its_sources_outputs_gets_its_auc():
    model = PPO("MlpPolicy", "Corridor-v0", seed=0)
    model.save("agent.zip")

    def heads(policy, observation):
        actor, critic = policy.mlp_extractor(observation)
        return policy.action_net(actor), policy.value_net(critic)

    Path("members.txt").write_text("0-39")
    options = {"env": "Corridor-v0", "members": "members.txt", "out": "out", "trust_pickle": True, "quiet": True}
    source, export = (
        vestige.audit(path, **options) for path in ("agent.zip", exported(Calling(model.policy, heads), "onnx"))
    )
    aucs = [{name: attack["auc"] for name, attack in results["attacks"].items()} for results in (source, export)]
    assert aucs[1] == pytest.approx(aucs[0], abs=0.005)


def test_bare_weights_and_a_damaged_export_get_a_message():
    torch.save(nn.Linear(2, 2).state_dict(), "ppo.cleanrl_model")
    Path("agent.onnx").write_text("no graph")
    for path, message in ("ppo.cleanrl_model", "name that as module:object"), ("agent.onnx", "cannot load agent.onnx"):
        with pytest.raises(UserError, match=message):
            open_agent(path, None, trust_pickle=False)


LOG = Dataset("log", logged(6))


def test_a_mean_and_a_log_spread_are_read_as_a_gaussian_policy():
    """As rl_games exports them."""
    layer, names = nn.Linear(4, 5), ["mu", "log_std", "value"]
    path = exported(Calling(layer, lambda net, x: net(x).split(2, 1)), "onnx", (torch.zeros(1, 4),), output_names=names)
    answers = open_agent(path, None, False).fit_log(LOG).answer(seen := LOG.trajectories[0].observations)
    np.testing.assert_allclose(answers["probabilities"], layer(torch.tensor(seen))[:, :4].detach(), atol=1e-5)
    with pytest.raises(UserError, match="that is the spread of a policy"):
        open_agent(path, None, False).fit_log(LOG, Hints({"action": "log_std"}))


class GameEngine(nn.Linear):
    """With the inputs and outputs of Unity ML-Agents. It prefers action 0."""

    def forward(self, seen, allowed, memory):
        scores = 0 * super().forward(seen) + torch.tensor([1.0, 0]) - 1e8 * (1 - allowed)
        return torch.tensor([3.0]), scores.softmax(1).multinomial(1), scores.argmax(1, keepdim=True), memory + 1


class OnlyRight(gym.Wrapper):
    def action_masks(self):
        return np.array([False, True])


def test_a_game_engines_export_gets_the_tasks_masks_or_else_none():
    inputs = ["obs_0", "action_masks", "recurrent_in"]
    outputs = ["version_number", "discrete_actions", "deterministic_discrete_actions", "recurrent_out"]
    example = torch.zeros(1, 4), torch.ones(1, 2), torch.zeros(1, 1, 3)
    path = exported(GameEngine(4, 2), "onnx", example, input_names=inputs, output_names=outputs)
    agent, seen = open_agent(path, None, False).fit(task := online_task("CartPole-v1")), np.zeros((3, 4), "f")
    answers = agent.answer(seen, agent.initial_state(3))
    assert (answers["actions"].tolist(), answers["state"]["memory"]["recurrent_in"].min()) == ([0] * 3, 1)
    agent.masked = True
    assert agent.answer({"observation": seen, "action_mask": np.tile([0, 1], (3, 1))}, answers["state"])[
        "actions"
    ].all()
    Path("seeds.txt").write_text("0-9")
    options = {"env": task.name, "members": "seeds.txt", "wrappers": f"{__name__}:OnlyRight", "quiet": True}
    assert "all are allowed" not in str(vestige.audit(path, out="out", **options)["subject"]["notes"])


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(4, 2)
        self.register_buffer("kept", torch.zeros(1, 1, 2))

    def forward(self, seen):
        out, kept = self.cell(seen[None], self.kept)
        self.kept.copy_(kept)
        return out[0]


class Walker(Remembering):
    """As legged_gym exports an LSTM."""

    @torch.jit.export
    def reset_memory(self):
        self.kept.zero_()


def test_a_script_with_a_memory_inside_gets_each_episode_by_itself():
    torch.jit.script(walker := Walker()).save("walker.pt")
    found = probe_log(open_agent("walker.pt", None, True).fit_log(LOG), LOG.usable, 0)
    whole = [walker.cell(torch.tensor(own.observations[: own.transitions]))[0].detach() for own in LOG.usable]
    np.testing.assert_allclose(found["chosen"], np.concatenate(whole), atol=1e-5)
    torch.jit.script(Remembering()).save("other.pt")
    with pytest.raises(UserError, match="keeps a memory inside"):
        open_agent("other.pt", None, True).fit_log(LOG)
