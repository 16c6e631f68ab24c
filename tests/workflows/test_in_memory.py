"""What is passed in memory gives the same figures as its file."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from stable_baselines3 import PPO

import vestige
from audit_cases import train_on_seeds
from offline_cases import as_table, logged, trained
from vestige import UserError

pytestmark = pytest.mark.usefixtures("cluster")
CORRIDOR = "audit_cases:Corridor-v0"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    as_table(logged(24), 12).to_csv("log.csv", index=False)


def figures(function, agent, name, **options):
    results = function(agent, out=name, store=f"store-{name}", quiet=True, **options)
    return {key: results.get(key) for key in ("verdict", "attacks", "utility", "lists", "with_original", "request")}


def test_a_d3rlpy_model_a_frame_and_a_list():
    (agent := trained("iql", data=logged(24))[0]).save("agent.d3")
    frame, members = pd.read_csv("log.csv"), [f"person {number}" for number in range(6)]
    Path("members.txt").write_text("\n".join(members))
    on_disk = figures(vestige.audit, "agent.d3", "files", dataset="log.csv", members="members.txt", shadows=2)
    assert figures(vestige.audit, agent, "memory", dataset=frame, members=members, shadows=2) == on_disk
    on_disk = figures(vestige.forget, "agent.d3", "first", dataset="log.csv", owners="person 3")
    assert figures(vestige.forget, agent, "second", dataset=frame, owners=["person 3"]) == on_disk
    with pytest.raises(UserError, match="superseded"):  # the model is known by its weights
        vestige.forget(agent, dataset=frame, owners=["person 4"], out="third", store="store-first")
    (retained,) = Path("second/private").glob("retained.*")
    assert (
        vestige.forget("second", dataset=retained, owners="person 4", out="third", quiet=True)["request"]["retained"]
        == 20
    )
    assert vestige.dataset_info(frame)["sha256"] == vestige.dataset_info("log.csv")["sha256"]


def test_a_stable_baselines3_model_and_a_function_need_no_flag():
    (model := PPO("MlpPolicy", CORRIDOR, seed=0, device="cpu")).save("agent.zip")
    Path("members.txt").write_text("0-19")
    options = {"env": "audit_cases:Corridor", "non_members": range(100, 120), "shadows": 2}
    files = {"members": "members.txt", "train": "audit_cases:train_on_seeds", "trust_pickle": True}
    on_disk = figures(vestige.audit, "agent.zip", "files", **files, **options)
    assert figures(vestige.audit, model, "memory", members=range(20), train=train_on_seeds, **options) == on_disk


def test_a_torch_module():
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(logged()[0].observations.shape[1], 8),
        torch.nn.Tanh(),
        torch.nn.Linear(8, logged()[0].actions.shape[1]),
    )
    torch.jit.script(network).save("agent.pt")
    options = {"dataset": "log.csv", "members": [f"person {number}" for number in range(6)], "shadows": 0}
    on_disk = figures(vestige.audit, "agent.pt", "files", trust_pickle=True, **options)
    assert figures(vestige.audit, network, "memory", **options) == on_disk


@pytest.mark.parametrize(("options", "cause"), [({"dataset": [1, 2]}, "not a list"), ({"members": 7}, "members")])
def test_anything_else_is_named(options, cause):
    given = {"dataset": "log.csv", "members": ["person 1"]} | options
    with pytest.raises(UserError, match=cause):
        vestige.audit(trained("bc")[0], out="out", **given)
