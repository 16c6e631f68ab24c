"""Deletion from agents of every shape, each trained by d3rlpy itself or by a user's own function."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import d3rlpy
import numpy as np
import pytest
import torch
from d3rlpy.dataset import Episode, FrameStackTransitionPicker, MultiStepTransitionPicker, TransitionMiniBatch
from d3rlpy.preprocessing import MinMaxObservationScaler, StandardObservationScaler, TupleObservationScaler

import log_cases
import vestige
from log_cases import COLUMNS, SEEN, ward
from offline_cases import as_table, logged, served, trained, weights
from vestige import UserError
from vestige.agents.d3rlpy import algos, encoders
from vestige.agents.d3rlpy.sampling import as_trained_on
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.records.logs import open_dataset
from vestige.records.logs.dataset import Dataset
from vestige.runtime import plugins

SMALL = d3rlpy.models.VectorEncoderFactory([8])
QUIET = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
ENCODER = """
import dataclasses
import d3rlpy
import torch

class Both(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 8)

    def forward(self, parts):
        return self.layer(torch.cat([part.flatten(1) for part in parts], 1)).tanh()

@dataclasses.dataclass()
class Factory(d3rlpy.models.EncoderFactory):
    def create(self, observation_shape):
        return Both()

    @staticmethod
    def get_type():
        return "both"
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def fit(config, episodes, **sampling):
    agent = config.create()
    agent.fit(d3rlpy.dataset.create_infinite_replay_buffer(episodes, **sampling), 4, 4, **QUIET)
    agent.save("agent.d3")
    with Path("log.h5").open("w+b") as file:
        d3rlpy.dataset.dump(episodes, file)
    return agent


def episodes_of(shape, discrete=False):
    return [Episode(*one.for_d3rlpy(shape)) for one in logged(12, discrete)]


def forget(agent="agent.d3", out="first", **options):
    dataset = min(Path(agent).glob("private/retained.*"), default="log.h5")
    return vestige.forget(agent, out=out, **{"dataset": dataset, "quiet": True} | options)


@pytest.mark.parametrize(("frames", "steps"), [(3, 1), (1, 3)])
def test_batches_are_those_of_d3rlpys_pickers(frames, steps):
    agent, data = trained("iql", 0, standardise=False)
    blueprint = algos.blueprint_of(agent) | {"observation_shape": [4 * frames], "n_steps": steps}
    agent = algos.create(blueprint, 0)
    picker = FrameStackTransitionPicker(frames) if frames > 1 else MultiStepTransitionPicker(steps, agent.gamma)
    episodes = [Episode(*one.for_d3rlpy([4])) for one in data]
    slow = TransitionMiniBatch.from_transitions(
        [picker(one, n) for one in episodes for n in range(one.transition_count)]
    )
    fed = as_trained_on(Dataset("log", data), [4 * frames], frames).trajectories
    quick = Transitions(agent, fed)[:]
    for name in "observations", "next_observations", "actions", "next_actions", "terminals", "intervals":
        np.testing.assert_array_equal(getattr(quick, name), getattr(slow, name))
    np.testing.assert_allclose(quick.rewards, agent.reward_scaler.transform_numpy(slow.rewards), rtol=1e-5)
    assert [one.id for one in fed] == [one.id for one in data]


def test_pictures_with_their_channels_last_are_turned_and_not_scrambled():
    one = replace(logged(1)[0], observations=np.random.default_rng(0).random((8, 4, 5, 3)))
    (fed,) = as_trained_on(Dataset("log", [one]), [3, 4, 5], 1).trajectories
    np.testing.assert_array_equal(fed.for_d3rlpy([3, 4, 5])[0], one.observations.transpose(0, 3, 1, 2))


def test_stacked_pictures_and_n_step_returns_are_asked_for_once_and_then_remembered(cluster):
    pixels = d3rlpy.models.PixelEncoderFactory([(2, 2, 1)], 8)
    config = d3rlpy.algos.DiscreteCQLConfig(encoder_factory=pixels, batch_size=8)
    fit(config, episodes_of([1, 2, 2], discrete=True), transition_picker=FrameStackTransitionPicker(3))
    with pytest.raises(UserError, match="pass --frame-stack 3"):
        forget(episodes="0")
    forget(episodes="0", frame_stack=3, n_steps=2)
    forget(episodes="0", frame_stack=3, out="single")
    assert not torch.equal(*(weights(d3rlpy.load_learnable(f"{out}/agent.d3")) for out in ("first", "single")))
    with pytest.raises(UserError, match="trained with --n-steps 2, and not 5"):
        forget("first", "never", episodes="1", n_steps=5)
    results = forget("first", "second", episodes="1", method="relearn", references=3)
    assert (results["training"]["frame_stack"], results["training"]["n_steps"], bool(results["audit"])) == (3, 2, True)
    requests = json.loads(Path("second/private/ledger.json").read_text())["requests"]
    assert [one["sampling"] for one in requests] == [{"frame_stack": 3, "n_steps": 2}] * 2
    assert open_dataset("second/private/retained.h5").trajectories[0].observations.shape[1:] == (1, 2, 2)


def test_tuples_through_an_encoder_of_the_users_own(cluster):
    Path("my_encoder.py").write_text(ENCODER)
    encoders.register(named := ["my_encoder:Factory"])
    scaler = TupleObservationScaler([StandardObservationScaler(), MinMaxObservationScaler()])
    factory = sys.modules["my_encoder"].Factory()
    config = d3rlpy.algos.DiscreteCQLConfig(encoder_factory=factory, observation_scaler=scaler, batch_size=8)
    old = fit(config, episodes := episodes_of([[1], [3]], discrete=True))
    del encoders.registry()["both"]
    with pytest.raises(UserError, match="pass --encoder"):
        forget(episodes="0")
    assert forget(episodes="0-5", encoders=named, method="shrink-perturb", references=3)["audit"]
    means = [
        agent.observation_scaler.observation_scalers[0].mean for agent in (old, d3rlpy.load_learnable("first/agent.d3"))
    ]
    assert means[0] != means[1]
    with Path("first/private/retained.h5").open("rb") as file:
        assert [part.shape[1:] for part in d3rlpy.dataset.load(Episode, file)[0].observations] == [(1,), (3,)]
    forget("first", "second", episodes="6", method="sharded")
    vestige.export("second", out="policy.onnx")
    seen = episodes[0].observations
    actions = served("policy.onnx", observation_0=seen[0], observation_1=seen[1])
    np.testing.assert_array_equal(actions, vestige.load_agent("second").predict(seen))


@pytest.mark.parametrize("discrete", [False, True])
def test_a_decision_transformer(cluster, discrete):
    kind = d3rlpy.algos.DiscreteDecisionTransformerConfig if discrete else d3rlpy.algos.DecisionTransformerConfig
    config = kind(encoder_factory=SMALL, context_size=4, num_layers=1, num_heads=1, batch_size=4, max_timestep=20)
    fit(config, episodes := episodes_of([4], discrete))
    with pytest.raises(UserError, match="needs a critic"):
        forget(episodes="0", method="trajdeleter")
    assert forget(episodes="0-3", method="relearn", references=3)["audit"]["references"] == 3
    assert forget("first", "second", episodes="4", method="sharded", settings={"shards": 2})["verdict"] == "exact"
    vestige.export("second", out="policy.onnx")
    one = episodes[0]
    window = {"observations": one.observations[:3], "actions": one.actions[:3], "return_to_go": one.rewards[:3]}
    window["steps"] = np.arange(1, 4)
    padded = {name: np.concatenate([0 * part[:1], part])[None] for name, part in window.items()}
    seen, actions, to_go, steps = window.values()
    expected = vestige.load_agent("second").predict(d3rlpy.algos.TransformerInput(seen, actions, to_go, to_go, steps))
    np.testing.assert_allclose(served("policy.onnx", **padded)[0], expected, atol=1e-5)


def test_an_agent_from_outside_d3rlpy_is_retrained_sharded_and_verified(cluster):
    (table := ward(range(40))).to_csv("ward.csv", index=False)
    given = {"dataset": "ward.csv", "columns": COLUMNS, "quiet": True}
    own, first = given | {"train": "log_cases:train"}, {"owners": "Patient 3", "out": "first"}
    with pytest.raises(UserError, match="trained it with --trainer"):
        vestige.forget("log_cases:by_heart", **given, **first)
    with pytest.raises(UserError, match="the methods are retrain and sharded"):
        vestige.forget("log_cases:by_heart", method="relearn", **own, **first)
    assert vestige.forget("log_cases:by_heart", **own, **first)["outputs"]["agent"] == "agent.pkl"
    with pytest.raises(UserError, match="--trust-pickle"):
        vestige.train_sharded("first", out="never", **own)

    own["trust_pickle"], checked = True, {"original": "log_cases:by_heart", "owners": "Patient 3", "out": "verified"}
    assert vestige.verify("first", **checked, **own)["verdict"] == "exact"
    assert vestige.verify("log_cases:by_heart", **checked, **own)["verdict"] == "still-detectable"
    vestige.train_sharded("first", out="sharded", shards=2, **own)
    assert vestige.forget("sharded", owners="Patient 4", out="second", **own)["agents"]["trained"] == 1
    agent = vestige.load_agent("second", trust_pickle=True)
    for patient, remembered in (3, False), (4, False), (5, True):
        seen = table[table.patient == f"Patient {patient}"][SEEN].to_numpy("float32")
        assert np.allclose(agent.predict(seen), log_cases.rule(seen), atol=1e-6) != remembered


def test_a_file_that_the_trainer_writes_becomes_the_new_agent(cluster):
    Path("my_trainer.py").write_text(
        "import tempfile, torch\n"
        "def train(episodes, seed):\n"
        "    path, net = tempfile.mkdtemp() + '/policy.onnx', torch.nn.Linear(4, 2)\n"
        "    net.bias.data.fill_(len(episodes)), net.weight.data.zero_()\n"
        "    torch.onnx.export(net, torch.ones(1, 4), path, dynamo=False, input_names=['x'], output_names=['action'])\n"
        "    return path\n"
    )
    as_table(logged(12)).to_csv("log.csv", index=False)
    Path("old.onnx").write_bytes(Path(plugins.load("my_trainer:train")(range(12), 0)).read_bytes())
    forget("old.onnx", dataset="log.csv", owners="Person 0", train="my_trainer:train")
    forget("first", "second", dataset="log.csv", owners="Person 1", train="my_trainer:train")
    assert served("second/agent.onnx", x=np.ones((1, 4))).tolist() == [[6, 6]]
