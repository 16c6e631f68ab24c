"""Every algorithm of Stable-Baselines3 and sb3-contrib acts in an audit as its own `predict` does."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import vestige
from audit_cases import played
from vestige import UserError
from vestige.agents.formats import open_agent
from vestige.probes.played import _summarised

SEEDS = range(4)
ROUNDS = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "learning_rate": 0.02, "gae_lambda": 0.8}
REPLAY = {"buffer_size": 99, "learning_starts": 20, "batch_size": 8, "learning_rate": 0.003}
CASES = {
    "DQN": (DQN, "MlpPolicy", "Corridor-v0", REPLAY),
    "QR-DQN": (QRDQN, "MlpPolicy", "Corridor-v0", REPLAY),
    **{kind.__name__: (kind, "MlpPolicy", "Steered-v0", REPLAY) for kind in (SAC, TQC, TD3, DDPG)},
    "SAC with gSDE": (SAC, "MlpPolicy", "Steered-v0", REPLAY | {"use_sde": True}),
    "RecurrentPPO": (RecurrentPPO, "MlpLstmPolicy", "Steered-v0", ROUNDS),
    "dicts and MultiDiscrete": (PPO, "MultiInputPolicy", "Cluttered-v0", ROUNDS),
    "MaskablePPO": (MaskablePPO, "MultiInputPolicy", "Cluttered-v0", ROUNDS),
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def trained(kind, policy, env, settings):
    model = kind(policy, env, gamma=0.9, seed=0, policy_kwargs={"net_arch": [16]}, **settings).learn(32)
    model.save("agent.zip")
    return model


def predicted(model, venv):
    """The observations and actions of the library's own loop."""
    steps = []
    for seed in SEEDS:
        venv.seed(seed)
        seen, state, done = venv.reset(), None, [False]
        while not done[0]:
            masks = {"action_masks": np.array(venv.env_method("action_masks"))} if type(model) is MaskablePPO else {}
            action, state = model.predict(seen, state, deterministic=True, **masks)
            steps.append((seen, action))
            seen, _, done, _ = venv.step(action)
    return [seen for seen, _ in steps], np.concatenate([action for _, action in steps])


@pytest.mark.parametrize("name", CASES)
def test_it_acts_as_predict_does_and_is_audited(name):
    model, env = trained(*CASES[name]), CASES[name][2]
    agent, steps = played("agent.zip", env, SEEDS)
    np.testing.assert_allclose(steps["actions"], predicted(model, DummyVecEnv([lambda: gym.make(env)]))[1], atol=1e-5)
    assert (agent.estimator.gamma, agent.estimator.gae_lambda) == (0.9, CASES[name][3].get("gae_lambda", 0.95))
    Path("members.txt").write_text("0-9")
    Path("others.txt").write_text("10-19")
    options = {"members": "members.txt", "non_members": "others.txt", "out": "out", "trust_pickle": True, "quiet": True}
    if name in ("DQN", "TD3", "SAC", "RecurrentPPO", "MaskablePPO"):
        results = vestige.audit("agent.zip", env=env, export_policy=None if "DQN" in name else "policy.zip", **options)
        assert list(results["release"]) == ["critic", *["policy"] * ("DQN" not in name), "behaviour"]


def test_a_q_learners_signals_are_those_of_its_own_network():
    model, env = trained(*CASES["DQN"]), "Corridor-v0"
    agent, steps = played("agent.zip", env, SEEDS)
    seen, _ = predicted(model, DummyVecEnv([lambda: gym.make(env)]))
    q = model.q_net(torch.tensor(np.concatenate(seen))).detach().numpy().reshape(4, 3, 2)
    errors = steps["rewards"].reshape(4, 3) + 0.9 * np.pad(q.max(2)[:, 1:], [(0, 0), (0, 1)]) - q.max(2)
    signals = _summarised(steps, agent.action_space)
    np.testing.assert_allclose(signals["critic.q_taken"], q.max(2).mean(1), atol=1e-5)
    np.testing.assert_allclose(signals["critic.action_gap"], np.ptp(q, axis=2).mean(1), atol=1e-5)
    np.testing.assert_allclose(signals["critic.bellman_error"], np.log((errors**2).mean(1)), atol=1e-4)


def test_a_critic_values_the_action_that_was_taken_in_the_tasks_units():
    model = trained(*CASES["TD3"])
    agent, steps = played("agent.zip", "Steered-v0", SEEDS)
    seen, actions = predicted(model, DummyVecEnv([lambda: gym.make("Steered-v0")]))
    values = model.critic(torch.tensor(np.concatenate(seen)), torch.tensor(actions / 2))
    np.testing.assert_allclose(steps["q_taken"], torch.hstack(values).mean(1).detach(), atol=1e-5)
    assert {"policy.sensitivity", "policy.action_change"} < _summarised(steps, agent.action_space).keys()


@pytest.mark.parametrize("layers", ["stack", "normalise stack", "stack normalise", "gymnasium"])
def test_stacked_frames_inside_or_around_vecnormalize(layers):
    def make():
        env = gym.make("Pendulum-v1", max_episode_steps=5)
        return gym.wrappers.FrameStackObservation(env, 4) if layers == "gymnasium" else env

    venv, norm = DummyVecEnv([make]), None
    for layer in layers.split():
        venv = (
            VecFrameStack(venv, 4)
            if layer == "stack"
            else venv
            if layer == "gymnasium"
            else (norm := VecNormalize(venv))
        )
    model, hints = trained(PPO, "MlpPolicy", venv, ROUNDS), {"frame_stack": 4} if layers == "gymnasium" else {}
    if norm:
        norm.training = False
        norm.save("norm.pkl")
    agent, steps = played("agent.zip", "Pendulum-v1", SEEDS, hints, norm and Path("norm.pkl"))
    np.testing.assert_allclose(steps["actions"], predicted(model, venv)[1], atol=1e-4)
    assert "stack of its last 4" in agent.notes[0]


def test_a_stack_that_the_bounds_do_not_prove_is_suggested_and_not_assumed():
    model = trained(PPO, "MlpPolicy", venv := VecFrameStack(DummyVecEnv([lambda: gym.make("Steered-v0")]), 3), ROUNDS)
    with pytest.raises(UserError, match=r"pass --frame-stack 3$"):
        played("agent.zip", "Steered-v0", SEEDS)
    with pytest.raises(UserError, match="2 frames"):
        played("agent.zip", "Steered-v0", SEEDS, {"frame_stack": 2})
    actions = played("agent.zip", "Steered-v0", SEEDS, {"frame_stack": 3})[1]["actions"]
    np.testing.assert_allclose(actions, predicted(model, venv)[1], atol=1e-5)


def test_an_agent_with_masks_needs_an_environment_that_gives_them():
    MaskablePPO("MlpPolicy", "Corridor-v0").save("agent.zip")
    with pytest.raises(UserError, match="no method `action_masks`"):
        played("agent.zip", "Corridor-v0", SEEDS)


@pytest.mark.parametrize("env", ["Pendulum-v1", "InvertedPendulum-v5"])
def test_an_off_policy_agent_is_not_fed_raw_observations_in_silence(env):
    """Its zip has original observations with or without VecNormalize. Their type or their bounds may tell."""
    trained(SAC, "MlpPolicy", env, REPLAY)
    plain = open_agent("agent.zip", None, trust_pickle=True)
    assert (plain.unchecked, "VecNormalize" in plain.notes[0]) == (None, True)
    trained(SAC, "MlpPolicy", norm := VecNormalize(DummyVecEnv([lambda: gym.make(env)] * 4)), REPLAY)
    norm.save("norm.pkl")
    assert not open_agent("agent.zip", Path("norm.pkl"), trust_pickle=True).notes
    if env == "Pendulum-v1":
        assert "probably trained behind VecNormalize" in open_agent("agent.zip", None, trust_pickle=True).unchecked
    else:
        with pytest.raises(UserError, match="--vecnormalize"):
            open_agent("agent.zip", None, trust_pickle=True)
