"""Every algorithm of d3rlpy, trained by d3rlpy, answers about a log as its own `predict` does."""

import d3rlpy
import numpy as np
import pytest
import torch
from d3rlpy import algos, preprocessing
from d3rlpy.dataset import BasicTrajectorySlicer, Episode, FrameStackTransitionPicker, create_infinite_replay_buffer
from d3rlpy.logging import NoopAdapterFactory

from audit_cases import played
from offline_cases import logged
from vestige import UserError
from vestige.agents.formats import open_agent
from vestige.agents.model import Hints
from vestige.agents.on_log import ask_log
from vestige.probes.logged import probe_log
from vestige.records.logs.dataset import Dataset
from vestige.records.trajectories import Trajectory

ABSTRACT = ("Transformer", "TQLearning", "RandomPolicy", "DiscreteRandomPolicy")
NAMES = [name.removesuffix("Config") for name in dir(algos) if name.endswith("Config")]
TRANSFORMERS = ["DecisionTransformer", "DiscreteDecisionTransformer", "TACR"]
DISCRETE = ("Discrete", "DQN", "DoubleDQN", "NFQ")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def fitted(name, data=None, **buffer):
    """It is saved as agent.d3."""
    data, config = data or logged(discrete=name.startswith(DISCRETE)), getattr(algos, f"{name}Config")
    small = d3rlpy.models.VectorEncoderFactory([8])
    settings = {key: small for key in config.__dataclass_fields__ if key.endswith("encoder_factory")}
    settings |= {"context_size": 5, "num_layers": 1, "num_heads": 1} if name in TRANSFORMERS else {}
    settings |= {} if name.startswith(DISCRETE) else {"action_scaler": preprocessing.MinMaxActionScaler()}
    settings |= {} if buffer else {"observation_scaler": preprocessing.StandardObservationScaler()}
    agent = config(batch_size=4, gamma=0.9, **settings).create()
    episodes = [Episode(*one.for_d3rlpy(one.observations.shape[1:])) for one in data]
    agent.fit(
        create_infinite_replay_buffer(episodes, **buffer),
        2,
        2,
        logger_adapter=NoopAdapterFactory(),
        show_progress=False,
    )
    agent.save("agent.d3")
    return agent, Dataset("log", data), episodes


@pytest.mark.parametrize("name", [name for name in NAMES if name not in (*ABSTRACT, *TRANSFORMERS)])
def test_a_q_learner_or_clone_answers_as_predict_does(name):
    agent, log, _ = fitted(name)
    opened, seen = open_agent("agent.d3", None, trust_pickle=False).fit_log(log), log.usable.steps("observations")
    torch.manual_seed(0)
    answers = ask_log(opened, log.usable, seen, with_taken=True)
    torch.manual_seed(0)
    np.testing.assert_allclose(answers["actions"], agent.predict(seen), atol=1e-5)
    if name not in ("BC", "DiscreteBC"):
        actions = log.usable.steps("actions")
        np.testing.assert_allclose(answers["q_taken"], agent.predict_value(seen, actions.squeeze()), atol=1e-5)
    assert (opened.estimator.gamma, opened.training[1] > 0) == (0.9, True)
    assert all(np.isfinite(signal).all() for signal in probe_log(opened, log.usable, 0).values())


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_transformer_answers_as_predict_does_on_the_same_stretch(name):
    agent, log, episodes = fitted(name)
    opened = open_agent("agent.d3", None, trust_pickle=False).fit_log(log, Hints(target_return=0))
    answers, row = ask_log(opened, log.usable, log.usable.steps("observations")), 0
    for episode, length in zip(episodes, log.usable.lengths, strict=True):
        for end in range(length - 1, -1, -5):  # the last step of each window
            stretch, size = BasicTrajectorySlicer()(episode, end, min(5, end + 1)), min(5, end + 1)
            parts = stretch.observations, stretch.actions, stretch.rewards, stretch.returns_to_go, stretch.timesteps
            expected = agent.predict(algos.TransformerInput(*(part[-size:] for part in parts)))
            if "Discrete" in name:
                np.testing.assert_allclose(
                    answers["probabilities"][row + end], torch.tensor(expected).softmax(0), atol=1e-5
                )
            else:
                np.testing.assert_allclose(answers["actions"][row + end], expected, atol=1e-5)
        row += length


def test_a_transformer_plays_as_its_stateful_wrapper_does():
    import gymnasium as gym

    rng = np.random.default_rng(0)
    data = [Trajectory(*(np.float32(rng.normal(size=size)) for size in [(6, 3), (6, 1), 6]), True) for _ in range(4)]
    actor, env = fitted("DecisionTransformer", data)[0].as_stateful_wrapper(-9), gym.make("Pendulum-v1")
    (seen, _), reward, expected = env.reset(seed=3), 0.0, []
    for _ in range(5):
        expected.append(actor.predict(seen, reward))
        seen, reward, *_ = env.step(expected[-1])
    with pytest.raises(UserError, match="--expected-return"):
        played("agent.d3", "Pendulum-v1", [3])
    actions = played("agent.d3", "Pendulum-v1", [3], {"target_return": -9})[1]["actions"]
    np.testing.assert_allclose(actions, np.clip(expected, -2, 2), atol=1e-4)


def test_frames_of_a_log_are_stacked_as_d3rlpy_stacks_them():
    agent, log, episodes = fitted("BC", transition_picker=(picker := FrameStackTransitionPicker(3)))
    with pytest.raises(UserError, match="--frame-stack 3"):
        open_agent("agent.d3", None, trust_pickle=False).fit_log(log)
    opened = open_agent("agent.d3", None, trust_pickle=False).fit_log(log, Hints(frame_stack=3))
    seen = np.array([picker(one, step).observation for one in episodes for step in range(one.transition_count)])
    np.testing.assert_allclose(probe_log(opened, log.usable, 0)["chosen"], agent.predict(seen), atol=1e-5)
