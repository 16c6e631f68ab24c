"""`vestige audit`: its records, guards, shadows and gate."""

import json
import os
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import vestige
from audit_cases import Corridor
from cases import LAVA, commands_in, python_in
from vestige import UserError
from vestige.agents.advantages import Estimator
from vestige.agents.formats.own import Methods
from vestige.agents.outside import OutsideAgent
from vestige.agents.rollouts import roll_out
from vestige.cli import app
from vestige.records.members import membership, read_list
from vestige.records.starts import draw_starts
from vestige.records.tasks import online_task
from vestige_analysis.attacks.cross_fit import cross_fitted
from vestige_analysis.stats import intervals

CORRIDOR = "audit_cases:Corridor-v0"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def listed(text, name="members.txt"):
    Path(name).write_text(text)
    return Path(name)


def audit(agent="audit_cases:by_heart", members="0-39", env=CORRIDOR, **options):
    return vestige.audit(agent, env=env, members=listed(members), out="out", quiet=True, **options)


def public_text():
    return Path("out/results.json").read_text() + Path("out/report.html").read_text()


def test_the_guides_agent_is_audited_by_the_guides_command():
    Path("my_training.py").write_text(python_in("docs/audit.md", "PPO").replace("60_000", "2048"))
    runpy.run_path("my_training.py", run_name="__main__")
    (command,) = commands_in("docs/audit.md")
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert "Verdict: " in result.stdout
    results = json.loads(Path("runs/audit/results.json").read_text())
    assert (results["simulator"], results["lists"]["members"], results["lists"]["fresh"]) == ("compiled", 12, 600)
    assert "the last observation of each training environment" in Path("runs/audit/report.html").read_text()


def test_an_agent_that_only_acts_is_judged_by_its_behaviour_and_the_audit_repeats():
    results = audit()
    assert (results["verdict"], list(results["release"])) == ("leaks", ["behaviour"])
    assert results["utility"]["member_return"] == 3
    assert audit() == results


def test_an_agent_that_acts_and_values_but_shows_no_policy_is_audited():
    results = audit("audit_cases:with_a_critic")
    assert (results["verdict"], results["release"]["critic"]["verdict"]) == ("leaks", "leaks")
    assert {attack["needs"] for attack in results["attacks"].values()} == {"values", "actions", "returns"}


def test_two_audits_are_reported_side_by_side():
    audit()
    Path("out").rename("first")
    audit("audit_cases:by_rule")
    result = CliRunner().invoke(app, ["report", "first", "out", "--out", "both"], catch_exceptions=False)
    rows = {row["measure"]: row for row in json.loads(Path("both/results.json").read_text())["differences"]}
    assert (result.exit_code, rows["AUC of return-only"]["interval"][1] < 0) == (0, True)


@pytest.mark.parametrize(
    ("agent", "members", "code", "verdict"),
    [
        ("by_rule", "0-399", 0, "no-leak-detected"),
        ("by_rule", "0-9", 3, "inconclusive"),
        ("by_heart", "0-39", 3, "leaks"),
    ],
)
def test_the_gate_passes_only_what_is_shown_to_be_under_it(agent, members, code, verdict):
    arguments = ["audit", f"audit_cases:{agent}", "--env", CORRIDOR, "--members", str(listed(members)), "--out", "out"]
    assert CliRunner().invoke(app, [*arguments, "--max-auc", "0.62"], catch_exceptions=False).exit_code == code
    assert json.loads(Path("out/results.json").read_text())["verdict"] == verdict


def test_an_agent_that_plays_no_better_than_chance_is_not_cleared():
    results = audit("audit_cases:contrary", "0-199", max_auc=0.7)
    assert (results["verdict"], results["gate"]["passed"]) == ("inconclusive", False)
    assert "no better than random" in results["reason"]


def test_members_that_differ_without_the_agent_prove_nothing():
    env = Corridor()
    bright = [seed for seed in range(400) if env.reset(seed=seed)[0][1] > 0.5]
    assert "without the agent" in audit(members="\n".join(map(str, bright)))["reason"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "audit_cases:contrary", "expected_return": 3}, "loaded or fed wrongly"),
        ({"agent": "audit_cases:logits"}, "probabilities that sum to 1"),
        ({"agent": "audit_cases:by_rule", "env": "audit_cases:Steered-v0"}, "must give (means, spreads)"),
        ({"agent": "audit_cases:Corridor"}, "neither a method `policy` nor `act`"),
        ({"agent": "agent.zip"}, "no such file"),
        ({"agent": "members.txt"}, "it is not a whole"),
        ({"env": "Coridor-v0"}, "Did you mean"),
        ({"env": "audit_cases:from_file"}, "--non-members is required"),
        ({"members": "5"}, "at least 2"),
        ({"non_members": "members.txt"}, "once those that equal a member are left out"),
        ({"export_policy": "policy"}, "no format to write"),
        ({"attacks": ["rmia"]}, "pass --train"),
        ({"attacks": ["rmai"]}, "there is no attack 'rmai'"),
        ({"max_auc": 0.4}, "greater than 0.5"),
    ],
)
def test_a_mistake_stops_the_audit_before_it_writes(options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        audit(**options)
    assert not Path("out").exists()


def test_equal_maps_are_merged_and_a_small_task_gives_all_its_other_maps():
    task = online_task("MiniGrid-DoorKey-5x5-v0")
    lists = membership(task, read_list(listed("0-29"), of_files=False), [], np.random.default_rng(0))
    assert lists.counts["merged"] == 30 - lists.member.sum() > 0
    assert len(set(lists.starts.ids)) == len(lists.member) == 48


def test_files_with_owners_are_attacked_with_the_users_own_shadows_and_stay_private(cluster):
    Path("plans").mkdir()
    for number in range(80):
        Path(f"plans/planted-file-{number}.txt").write_text(f"{number}\n")
    Path("plans/planted-copy.txt").write_bytes(b"0\r\n")
    inside, outside = (
        "File;Owner\n" + "".join(f"plans/planted-file-{n}.txt;Planted Owner {n // 2}\n" for n in part)
        for part in (range(40), range(40, 80))
    )
    options = {"env": "audit_cases:from_file", "train": "audit_cases:train_on_files", "shadows": 4}
    options |= {"members": inside, "non_members": listed(outside + "plans/planted-copy.txt;other\n", "others.csv")}
    results = audit(**options)
    assert (results["verdict"], results["noun"], results["sample"]["members"]) == ("leaks", "owner", 20)
    assert results["attacks"]["calibrated-behaviour"]["auc"] > 0.85
    assert (results["lists"]["shared"], results["agents"]) == (1, {"trained": 4, "cached": 0})
    assert not re.search("planted|audit_cases|others.csv", public_text(), re.IGNORECASE)
    assert "planted owner 7" in Path("out/private/exposure.csv").read_text()
    assert [agent.stored for agent in audit(**options | {"shadows": 5}, dry_run=True)["planned"]] == [True] * 4 + [
        False
    ]


def test_the_simulator_plays_as_gymnasium_does():
    class Walker:
        def policy(self, views):
            ahead = views[:, 3, 5, 0]
            return np.eye(7)[np.where(np.isin(ahead, (1, 8)), 2, views.sum((1, 2, 3)) % 2)]

        def value(self, views):
            return views.mean((1, 2, 3))

    def played(task):
        agent = OutsideAgent("test", Methods(Walker()), estimator=Estimator(bootstrap_timeouts=True)).fit(task)
        return roll_out(agent, replace(starts, task=task), 2, np.random.default_rng(0))

    starts = draw_starts(online_task(LAVA, 30), 12, np.random.default_rng(0))
    assert starts.task.family
    fast, slow = played(starts.task), played(replace(starts.task, family=None))
    for name in fast:
        np.testing.assert_allclose(fast[name], slow[name], err_msg=name)


def test_cross_fitting_keeps_its_false_alarms_and_learns_a_signal_of_unknown_sign():
    rng, member, alarms = np.random.default_rng(0), np.arange(240) < 40, 0
    for _ in range(300):
        low, high = intervals.auc(
            cross_fitted(rng.normal(size=(240, 20)), np.ones(20), member, rng)[None], member[None]
        ).interval()
        alarms += not low <= 0.5 <= high
    assert alarms <= 22
    signals = rng.normal(size=(240, 5)) - 2 * np.outer(member, np.eye(5)[0])
    assert intervals.auc(cross_fitted(signals, np.zeros(5), member, rng)[None], member[None]).mean > 0.8


def test_a_network_of_cleanrl_and_an_environments_class_are_found_in_the_current_folder():
    Path("ppo.py").write_text(
        "from torch import nn\n"
        "class Agent(nn.Module):\n"
        "    def __init__(self, envs):\n"
        "        super().__init__()\n"
        "        self.actor, self.critic = nn.Linear(4, envs.single_action_space.n), nn.Linear(4, 1)\n"
    )
    Path("poles.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv\nclass Pole(CartPoleEnv): ...")
    Path("my_agent.py").write_text(python_in("docs/agents.md", "def load"))
    torch.save(runpy.run_path("ppo.py")["Agent"](gym.make_vec("CartPole-v1")).state_dict(), "agent.pt")
    results = audit("my_agent:load", "0-9", "poles:Pole", non_members=listed("10-19", "others.txt"), step_limit=20)
    assert list(results["release"]) == ["critic", "policy", "behaviour"]


def test_the_console_suspects_the_list_and_says_what_comes_next_and_nothing_about_gym():
    Path("lost.py").write_text("import d3rlpy\nfrom audit_cases import contrary")
    command = ["-m", "vestige", "audit", "lost:contrary", "--env", CORRIDOR, "--members", listed("0-39")]
    paths = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, env=paths, check=True)
    said = " ".join((done.stdout + done.stderr).split())
    assert re.search("Check first that the list is what it trained on.*report.html.*Next: ", said)
    assert "unmaintained" not in said
