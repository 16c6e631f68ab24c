"""Vestige's own PPO agents as ONNX. The d3rlpy agents' exports are tested beside their files."""

import numpy as np
import pytest
import torch

import vestige
from offline_cases import served
from vestige.agents.formats import stored
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.ppo.recipes import WEIGHTS, Recipe
from vestige.records.tasks import online_task
from vestige.runtime.store import Entry, Store


@pytest.mark.parametrize(
    ("name", "network"),
    [("MiniGrid-DoorKey-5x5-v0", "conv"), ("MiniGrid-DoorKey-5x5-v0", "one-hot"), ("Pendulum-v1", "mlp")],
)
def test_the_export_takes_the_likeliest_action_and_holds_no_critic(tmp_path, name, network):
    task, recipe = online_task(name, 20), Recipe(network=network)
    torch.manual_seed(0)
    state = ActorCritic.create(task, recipe).get_state()
    weights = {WEIGHTS + key: np.asarray(array) for key, array in state.items()}
    Store(tmp_path).put("agent", Entry(weights, {"task": name, "step_limit": 20, "recipe": recipe.model_dump()}))
    vestige.export(tmp_path / "agent", out=tmp_path / "policy.onnx")
    seen = np.random.default_rng(0).integers(3, size=(9, *task.observation_space.shape)).astype(np.float32)
    with torch.no_grad():
        outputs = stored.read(tmp_path / "agent").model(seen, None)
    expected = outputs["policy"].argmax(1) if task.minigrid else outputs["logits"][:, :1]
    np.testing.assert_allclose(served(tmp_path / "policy.onnx", observation=seen), expected, atol=1e-5)
    held = [
        key
        for key, array in state.items()
        if np.any(array) and array.tobytes() in (tmp_path / "policy.onnx").read_bytes()
    ]
    assert {key.partition(".")[0] for key in held} - {"trunk"} == {"actor"}
