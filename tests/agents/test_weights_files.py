"""Weights that lie beside an ONNX file, and weights that PyTorch saved."""

import hashlib
import shutil
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import onnx
import pytest
import torch

from offline_cases import served, trained
from vestige import UserError
from vestige.agents.formats import open_agent
from vestige.agents.model import Hints
from vestige.agents.saved import Saved
from vestige.agents.torch_weights import load_weights
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.training.function import FunctionTrainer
from vestige.training.trainer import Spec

pytestmark = pytest.mark.filterwarnings("ignore")
SEEN = np.ones((1, 64), np.float32)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """A folder with what PyTorch writes by default, and the network's action."""
    folder, network = tmp_path_factory.mktemp("export"), torch.nn.Linear(64, 16)
    names = {"input_names": ["x"], "output_names": ["action"]}
    torch.onnx.export(network, (torch.tensor(SEEN),), folder / "agent.onnx", verbose=False, **names)
    assert (folder / "agent.onnx.data").stat().st_size
    return folder, network(torch.tensor(SEEN)).detach().numpy()


@pytest.fixture
def agent(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(export[0], tmp_path / "own") / "agent.onnx"


def zero_weights(agent):
    with Path(f"{agent}.data").open("r+b") as file:
        file.write(bytes(64))


def test_the_hash_covers_the_weights(agent):
    saved = Saved(agent, {}, {})
    before = saved.sha256
    zero_weights(agent)
    assert saved.sha256 != before
    assert [file.name for file in saved.files] == ["agent.onnx", "agent.onnx.data"]


def test_a_single_file_keeps_its_hash_and_needs_no_onnx_library(agent, monkeypatch):
    torch.onnx.export(torch.nn.Linear(64, 2), (torch.tensor(SEEN),), agent, dynamo=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert Saved(agent, {}, {}).sha256 == hashlib.sha256(agent.read_bytes()).hexdigest()
    assert open_agent(str(agent), None, False).format == "ONNX"


def test_a_trainers_agent_is_kept_whole_under_any_name(agent, export, tmp_path):
    trainer = FunctionTrainer(cloudpickle.dumps(lambda episodes, seed: agent), Hints())
    log = Trajectories([Trajectory(SEEN, SEEN[:, :16], np.zeros(1, np.float32), True)])
    (entry,) = trainer.fit(Spec("shard", log, 0))
    shutil.rmtree(agent.parent)
    np.testing.assert_allclose(served(trainer.save(entry, tmp_path, "shard-1", {}), x=SEEN), export[1], atol=1e-5)


def test_an_open_agent_does_not_follow_its_file(agent, export):
    model = open_agent(str(agent), None, False).model
    zero_weights(agent)
    np.testing.assert_allclose(model.run(SEEN, None)["action"], export[1], atol=1e-5)


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_weights_outside_the_agents_folder_are_refused(agent, tmp_path, how):
    moved = Path(f"{agent}.data").rename(tmp_path / "other.data")
    Path(f"{agent}.data").symlink_to(moved)
    model = onnx.load(agent, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"relative": "../other.data", "absolute": str(moved), "link": entry.value}[how]
    agent.write_bytes(model.SerializeToString())
    for use in lambda: open_agent(str(agent), None, False), lambda: Saved(agent, {}, {}).sha256:
        with pytest.raises(UserError, match="outside its own folder"):
            use()


def test_weights_that_are_cut_short_or_missing_are_named(agent):
    Path(f"{agent}.data").write_bytes(bytes(8))
    with pytest.raises(UserError, match=r"agent\.onnx\.data is cut short"):
        open_agent(str(agent), None, False)
    Path(f"{agent}.data").unlink()
    with pytest.raises(UserError, match=r"agent\.onnx\.data, which is missing"):
        open_agent(str(agent), None, False)


def test_an_old_pytorch_reads_no_weights(tmp_path, monkeypatch):
    trained("bc")[0].save(str(tmp_path / "agent.d3"))
    torch.save({}, tmp_path / "status.pt")
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    for name in "agent.d3", "status.pt":
        with pytest.raises(UserError, match=r"pip install 'torch>=2\.10'"):
            open_agent(str(tmp_path / name), None, False)


def test_a_file_builds_no_numpy_object(tmp_path):
    torch.save({"weight": torch.ones(2), "array": np.ones(2, object), "count": np.int64(3)}, tmp_path / "status.pt")
    loaded = load_weights(tmp_path / "status.pt")
    assert loaded["weight"].tolist() == [1, 1]
    assert not any(isinstance(value, np.ndarray | np.generic) for value in loaded.values())
