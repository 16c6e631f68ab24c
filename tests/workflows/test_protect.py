"""`vestige protect`, `forget` for maps, and the offline study, from end to end."""

import json
import shutil
from pathlib import Path

import cloudpickle
import d3rlpy
import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from ray.rllib.algorithms import ppo
from stable_baselines3 import PPO
from typer.testing import CliRunner

import vestige
from audit_cases import Table, by_heart
from cases import commands_in
from log_cases import COLUMNS, SEEN, rule, ward
from vestige import UserError
from vestige.agents.formats import as_agent, open_agent
from vestige.cli import app
from vestige.records.starts import draw_starts
from vestige.records.tasks import open_task
from vestige.runtime.store import Store
from vestige.training import own_format
from vestige.workflows.audit import run as audit

CORRIDOR, BRIEF = "audit_cases:Corridor-v0", {"envs": 8, "frames_per_round": 256, "minibatch": 128, "max_frames": 1024}
pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(own_format, "MOST_UPDATES", 100)
    monkeypatch.setattr(own_format, "EPISODES", 40)
    Path("members.txt").write_text("0-39")
    Path("others.txt").write_text("100-139")


def protect(agent, out="out", **options):
    return vestige.protect(agent, out=out, **{"store": "store", "shadows": 2, "seed": 0, "quiet": True} | options)


def in_corridor(agent, settings=(), **options):
    lists = {"env": CORRIDOR, "members": "members.txt", "non_members": "others.txt", "trust_pickle": True}
    return protect(agent, settings={"recipe": BRIEF, **dict(settings)}, **lists | options)


def on_ward(agent, patients=40, **options):
    ward(range(patients)).to_csv("train.csv", index=False)
    ward(range(1000, 1000 + patients)).to_csv("other.csv", index=False)
    return protect(agent, dataset="train.csv", held_out="other.csv", columns=COLUMNS, gamma=0.5, **options)


def written(kind):
    return f"out/{json.loads(Path('out/results.json').read_text())['outputs'][kind]}"


def served(rows):
    return onnxruntime.InferenceSession(written("onnx")).run(None, {"observation": np.float32(rows)})


@pytest.fixture
def stored(smoke):
    """The smoke study's target, with its seeds in members.txt."""
    private = json.loads((smoke / "run/private/results.json").read_text())
    seeds = [one["seed"] for one in private["records"] if one["member"][0]]
    Path("members.txt").write_text("\n".join(map(str, seeds)))
    return str(smoke / "store" / private["stored"]["target 1"]), private["config"]["task"], seeds


def test_a_leaking_agent_gets_one_whose_files_act_as_what_was_audited(monkeypatch):
    PPO("MlpPolicy", "Corridor-v0", seed=0).save("agent.zip")
    examined, examine = [], audit.examine
    monkeypatch.setattr(audit, "examine", lambda plan, *rest: examined.append(plan) or examine(plan, *rest))
    results = in_corridor("agent.zip")
    assert (results["method"], results["agents"]["trained"] >= 3) == ("cross-fit", True)
    assert results["before"]["agents"]["trained"] == results["before"]["config"]["shadows"]  # and not the new agent
    assert results["before"]["kind"] == results["after"]["kind"] == results["copy"]["kind"] == "audit"
    assert "calibrated-policy" in results["after"]["attacks"]
    assert "critic" not in results["after"]["release"]
    rows = np.random.default_rng(0).normal(size=(50, 16)).astype("float32")
    assert served(rows)[1] == pytest.approx(examined[1].agent.answer(rows)["probabilities"], abs=1e-5)
    old, new = (PPO.load(path).policy.state_dict() for path in ("agent.zip", written("agent")))
    assert not any(torch.equal(old[name], new[name]) for name in old if name.endswith("weight"))
    assert not new["value_net.weight"].any()
    assert "members.txt" not in Path("out/results.json").read_text() + Path("out/report.html").read_text()
    assert vestige.report("out")["gate"] == results["gate"]
    with pytest.raises(UserError, match="not empty"):
        in_corridor("agent.zip")


def test_a_users_generator_serves_remix_and_replicas_decide_what_few_members_cannot():
    Path("members.txt").write_text("0-99")
    Path("others.txt").write_text("100-199")
    settings = {
        "defense.generator": "audit_cases:other_seeds",
        "recipe.max_frames": 3072,
        "recipe.learning_rate": 0.003,
        "defense.maps": 200,
    }
    results = in_corridor("audit_cases:a_hundred_by_heart", settings, max_auc=0.9)
    assert (results["before"]["verdict"], results["gate"]["passed"], results["gate"]["basis"]) == (
        "leaks",
        True,
        "agent",
    )
    assert "audit_cases" not in Path("out/results.json").read_text()
    bound = results["gate"]["bound"] - 0.01
    closer = in_corridor("audit_cases:a_hundred_by_heart", settings, max_auc=bound, out="closer")
    assert closer["after"]["attacks"] == results["after"]["attacks"]  # the gate chooses no setting
    assert (closer["gate"]["basis"], closer["replicas"]["sample"]["targets"]) == ("method", 3)


def test_an_agent_that_learns_nothing_fails_the_gate_with_exit_3(stored):
    agent, task, _ = stored
    words = ["protect", agent, "--env", task, "--members", "members.txt", "--non-members", "others.txt", "--out", "out"]
    words += ["--shadows", "2", "--rollouts", "2", "--max-auc", "1", "--set", "defense.maps=20"]
    outcome = CliRunner().invoke(app, [*words, *(f"--set=recipe.{key}={value}" for key, value in BRIEF.items())])
    assert (outcome.exit_code, "recipe.max_frames" in outcome.output) == (3, True), outcome
    assert sorted(path.name for path in Path("out").iterdir()) == ["private", "report.html", "results.json"]
    failed = "out/private/failed/agent"
    assert open_agent(failed, None, False).format == "Vestige"
    request = {"env": task, "members": "members.txt", "seeds": stored[2][:1], "quiet": True}
    assert vestige.forget(failed, out="again", **request)["defence"] == "remix"
    shutil.copytree(failed, "moved")
    with pytest.raises(UserError, match="trained with remix and has no ledger"):
        vestige.forget("moved", out="never", store="another", **request)


@pytest.mark.parametrize("env", ["Corridor-v0", "Steered-v0"])
@pytest.mark.parametrize("library", ["RLlib", "Stable-Baselines3"])
def test_a_copy_in_the_users_format_acts_like_its_teacher(library, env):
    if library == "RLlib":
        config = ppo.PPOConfig().environment(env).env_runners(num_env_runners=0)
        path = config.rl_module(model_config={"fcnet_hiddens": [32]}).build_algo().save_to_path(Path("own").absolute())
    else:
        PPO("MlpPolicy", env).save(path := "own.zip")

    def policy(self, rows):
        sure = 1 / (1 + np.exp(-2 * rows[:, :1]))
        return np.hstack([1 - sure, sure]) if env == "Corridor-v0" else (sure, np.full_like(sure, 0.5))

    task = open_task(gym.spec(env), None, [])
    teacher, student = (
        as_agent(type("Teacher", (), {"policy": policy})()).fit(task),
        open_agent(str(path), None, True).fit(task),
    )
    assert own_format.obstacle(student) is None
    starts = draw_starts(task, 200, np.random.default_rng(0))
    copy = open_agent(
        str(own_format.write_copy(student, teacher, starts, Path(), np.random.default_rng(0))), None, True
    )
    rows = np.float32([gym.make(env).reset(seed=seed)[0] for seed in range(50)])
    own = copy.fit(task).answer(rows)["probabilities"][:, :1]
    own = copy.for_task(own) if env == "Steered-v0" else own
    assert np.abs(own - teacher.answer(rows)["probabilities"][:, :1]).mean() < 0.16


def test_a_log_gets_a_private_agent_that_d3rlpy_loads_and_that_follows_the_rule():
    results = on_ward(
        "log_cases:by_heart",
        300,
        settings={"defense": {"rounds": 150, "rate": 0.3, "repeatable": True}},
        epsilon=2,
        max_auc=0.7,
    )
    assert (results["method"], results["privacy"]["unit"], results["gate"]["advice"]) == ("dp-sgd", "owner", None), (
        results["gate"]
    )
    assert results["privacy"]["epsilon"] is None  # since its noise follows from the seed
    assert set(results["cost"]) == {"action_error"}
    rows = ward(range(2000, 2020))[SEEN].to_numpy("float32")
    actions = d3rlpy.load_learnable("out/agent.d3").predict(rows)
    assert served(rows)[0] == pytest.approx(actions, abs=1e-4)
    assert np.square(actions - rule(rows)).mean() < 0.3 * np.square(rule(rows)).mean()
    assert "Patient" not in Path("out/results.json").read_text()


def test_without_owners_the_claim_is_for_an_episode_and_without_a_seed_a_secret_one_is_kept():
    def run(**options):
        columns = {role: names for role, names in COLUMNS.items() if role != "owner"}
        logs = {"dataset": "train.csv", "held_out": "other.csv", "columns": columns, "gamma": 0.5, "train_steps": 20}
        return protect("log_cases:by_heart", settings={"defense.rounds": 5}, seed=None, **logs, **options)

    ward(range(20)).to_csv("train.csv", index=False)
    ward(range(1000, 1020)).to_csv("other.csv", index=False)
    results, public = run(), Path("out/results.json").read_text() + Path("out/report.html").read_text()
    assert results["privacy"]["unit"] == results["config"]["defense"]["unit"] == "episode"
    assert "differentially private for one episode" in public
    seed = json.loads(Path("out/private/config.json").read_text())["training_seed"]
    assert (seed > 2**64, str(seed) in public) == (True, False)
    assert all(agent.stored for agent in run(out="again", dry_run=True)["planned"])
    Store("another").prepare()
    assert Store("another").secret_seed() != seed


def test_cross_fit_on_a_log_takes_its_teachers_from_the_users_function(monkeypatch):
    monkeypatch.setattr("vestige.workflows.audit.shadows.FEWEST_UPDATES", 150)
    results = on_ward("log_cases:by_heart", method="cross-fit", train="log_cases:train")
    assert (results["before"]["verdict"], results["after"]["verdict"] != "leaks") == ("leaks", True)
    assert results["cost"]["action_error"]["after"] < 1.3 * results["cost"]["action_error"]["before"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "remix"}, "defense.generator, or choose cross-fit"),
        ({"method": "distill"}, "choose from dp-sgd, remix"),
        ({"method": "Cross_Fit", "epsilon": 8}, "gives no guarantee"),
        ({"settings": {"targets": 3}}, "only keys under"),
        ({"settings": {"defense.teachers": 4}}, "multiple of 3"),
        ({"shadows": 0}, "2 or more"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(options, message):
    with pytest.raises(UserError, match=message):
        in_corridor("audit_cases:by_heart", **options)
    assert not Path("out").exists()


def test_the_guides_commands_are_ones_that_protect_takes():
    commands = [words for words in commands_in("docs/protect.md") if words[:1] == ["protect"]]
    known = CliRunner().invoke(app, ["protect", "--help"]).output
    assert commands
    assert [word for words in commands for word in words if word.startswith("--") and word not in known] == []


def test_maps_are_removed_again_and_again_and_stay_out(stored):
    agent, task, seeds = stored
    common = {"env": task, "members": "members.txt", "store": "store", "quiet": True}
    first = vestige.forget(
        agent, seeds=f"{seeds[0]}, {seeds[1]}", method="relearn", references=3, out="first", **common
    )
    assert (first["verdict"] in ("inconclusive", "still-detectable"), first["audit"]["references"]) == (True, 3)
    assert vestige.forget("first", seeds=seeds[:1], out="no", **common)["status"] == "already removed"
    settled = vestige.forget("first", seeds=seeds[:1], method="retrain", out="settled", **common | {"store": "other"})
    assert (settled["verdict"], vestige.check_ledger("settled")["requests"][0]["standing"]) == ("exact", "exact")
    second = vestige.forget("first", seeds=seeds[2:3], out="second", **common)  # with the list as it was at first
    assert (second["verdict"], second["request"]["retained"]) == ("exact", len(seeds) - 3)
    assert pd.read_csv("second/private/retained.csv")["seed"].tolist() == seeds[3:]
    assert str(seeds[2]) not in Path("second/results.json").read_text()
    checked = vestige.check_ledger("second")
    assert (checked["whole"], [one["standing"] for one in checked["requests"]]) == (True, ["exact", "exact"])
    assert len(checked["owed"]["entries"]) == 4  # the first agent and its references trained on the third map
    with pytest.raises(UserError, match="gives none of the maps"):
        vestige.forget("second", seeds="123456789", out="third", **common)


def test_a_users_function_retrains_without_an_owners_seeds():
    Path("members.txt").write_text("Owner;Seed\n" + "".join(f"Site {seed % 4};{seed}\n" for seed in range(40)))
    Path("agent.pkl").write_bytes(cloudpickle.dumps(by_heart()))
    how = {"train": "audit_cases:train_on_seeds", "trust_pickle": True, "store": "store", "quiet": True}
    results = vestige.forget("agent.pkl", env=CORRIDOR, members="members.txt", owners=["site 1"], out="out", **how)
    assert (results["verdict"], results["request"]["maps"]) == ("exact", 10)
    assert (
        cloudpickle.loads(Path("out/agent.pkl").read_bytes()).known == Table(n for n in range(40) if n % 4 != 1).known
    )
    with pytest.raises(UserError, match="Use --method retrain"):
        vestige.forget("out", env=CORRIDOR, members="members.txt", seeds="2", method="relearn", out="no", **how)


def test_an_offline_study_sweeps_a_defence_beside_its_twin():
    small = {"step_limit": 10, "agent": {"steps": 30, "hidden": [16]}, "targets": 1, "shadows": 2, "rollouts": 2}
    small |= {"records": {"members": 12, "non_members": 12, "canaries": 8}, "data.episodes_per_owner": 2}
    small |= {
        "attacks": "calibrated,rmia",
        "defense": {"kind": "dp-sgd", "rounds": 5},
        "sweep.space": {"defense.epsilon": [4]},
    }
    assert len(vestige.dry_run("offline-defense", small, store="store")) == 6
    (trial,) = vestige.sweep("offline-defense", small, out="out", store="store", quiet=True)["trials"]
    assert (trial["error"], trial["kind"], trial["agents"]["trained"], [*trial["attacks"]]) == (
        None,
        "offline",
        6,
        ["rmia"],
    )
    assert trial["sample"]["records"] == 24
    assert trial["epsilon_lower_bound"]["epsilon"] <= trial["privacy"]["epsilon"] <= 4
    assert trial["twin"]["canaries"]["records"] == 8


def test_a_simulator_beside_the_log_measures_the_return(monkeypatch):
    monkeypatch.setattr("vestige.workflows.protect.log_costs.MOST_STEPS", 1000)
    for name, seed in ("train", 0), ("other", 1):
        vestige.collect_dataset("Hopper-v5", episodes=8, step_limit=10, seed=seed, out=name)
    (agent := d3rlpy.algos.BCConfig().create()).create_impl((11,), 3)
    agent.save("agent.d3")
    logs = {"dataset": "train", "held_out": "other", "env": "Hopper-v5", "step_limit": 10, "gamma": 0.5}
    results = protect("agent.d3", method="early-stopping", train_steps=50, max_auc=1, **logs)
    assert all(5 < value < 15 for value in results["cost"]["return"].values())  # about 1 for each step upright
    returns = results["costs"]["measures"]["return"]
    assert {*returns} == {"before", "after", "retrained", "constant", "log"}
    assert all(own["interval"][0] < own["mean"] < own["interval"][1] for own in returns.values())
    assert results["cost"]["return"]["before"] != results["cost"]["return"]["after"]


def test_an_owner_of_seeds_that_only_an_audit_used_is_removed():
    for name, seeds in ("members", range(40)), ("others", range(40, 80)):
        Path(f"{name}.txt").write_text("seed,owner\n" + "".join(f"{seed},Site {seed // 2}\n" for seed in seeds))
    Path("agent.pkl").write_bytes(cloudpickle.dumps(by_heart()))
    how = {"train": "audit_cases:train_on_seeds", "trust_pickle": True, "store": "store", "quiet": True}
    how |= {"env": "audit_cases:Corridor", "members": "members.txt", "non_members": "others.txt"}
    vestige.audit("agent.pkl", shadows=2, out="audit", **how)
    assert vestige.forget("agent.pkl", owners=["site 30"], out="out", **how)["verdict"] == "exact"
    assert vestige.purge("out", delete=True)["entries"]
    assert not Path("audit/private/exposure.csv").exists()
    assert vestige.audit("out", shadows=0, out="later", **how | {"train": None})["lists"]["removed"] == 2
