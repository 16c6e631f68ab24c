"""What an audit says of the people in a log, with and without a held-out one."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import vestige
from log_cases import COLUMNS, ward
from people_cases import Doser, patients, remembering, rule, train, train_by_rule
from vestige import UserError
from vestige.agents import layers
from vestige.cli import app
from vestige_analysis.attacks import ATTACKS

MEMBERS, OTHERS = patients(range(300)), patients(range(300, 600))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def audit(agent, **options):
    usual = {"dataset": MEMBERS, "held_out": OTHERS, "shadows": 0, "out": "out", "quiet": True}
    return vestige.audit(agent, **usual | options)


def opening(page):
    return re.sub("<[^>]+>", " ", re.search("<h1>.*?</ul>", Path(page).read_text(), re.DOTALL)[0])


def test_a_memoriser_gives_away_the_fixed_columns_and_its_members_decisions(cluster):
    results = audit(remembering(MEMBERS), train=train, shadows=2)
    assert (results["verdict"], results["severity"], [*results["inference"]]) == (
        "leaks",
        "grave",
        ["obs_sex", "obs_age"],
    )
    sex, given_back = results["inference"]["obs_sex"], results["regurgitation"]
    assert (sex["verdict"], sex["right"]["members"] > 0.9 > sex["right"]["non_members"] > 0.5) == ("leaks", True)
    assert (given_back["verdict"], given_back["given_back"], given_back["decisions"]) == ("leaks", 1800, 1800)
    assert given_back["predicted"] == (Doser().act(MEMBERS.to_numpy()[:, :4].astype(float)) == MEMBERS.action).sum()
    first = opening("out/report.html")
    assert all(words in first for words in ("grave leak", "of the 300 people", "The column obs_sex", "1,800 of the"))
    assert not [name for name in (*ATTACKS, "AUC") if re.search(rf"\b{name}\b", first)]


def test_what_can_be_guessed_of_anyone_is_no_leak():
    results = audit(Doser())
    sex = results["inference"]["obs_sex"]
    assert (results["verdict"], results["severity"], sex["verdict"]) == ("no-leak-detected", None, "no-leak-detected")
    assert min(sex["members"], sex["non_members"]) > 0.65


def test_a_column_that_the_agent_does_not_remember_is_not_recovered_and_infer_names_another():
    found = audit(remembering(MEMBERS, read=[0, 2, 3]), infer=["OBS_LAB"])["inference"]
    assert ([*found], found["obs_age"]["verdict"]) == (["obs_lab", "obs_sex", "obs_age"], "no-leak-detected")
    with pytest.raises(UserError, match="not one of the observation's columns"):
        audit(Doser(), infer=["ward"])


def test_the_most_exposed_group_is_named_only_in_private():
    results = audit(remembering(MEMBERS[MEMBERS.ward == "south"]), exposure_by=["ward"])
    top, *rest = results["subgroups"]
    assert (top["auc"] > 0.85, max(row["auc"] for row in rest) < 0.62) == (True, True)
    assert "ward = south" in opening("out/private/report.html")
    assert "south" not in Path("out/report.html").read_text() + Path("out/results.json").read_text()


def test_the_console_opens_with_the_findings():
    ward(range(40)).to_csv("train.csv", index=False)
    ward(range(40, 80)).to_csv("other.csv", index=False)
    words = ["audit", "log_cases:by_heart", "--dataset", "train.csv", "--held-out", "other.csv", "--shadows", "0"]
    words += [word for pair in COLUMNS.items() for word in ("--column", "=".join(pair))]
    shown = CliRunner().invoke(app, [*words, "--out", "out"]).output
    assert 0 < shown.index("This agent has a grave leak") < shown.index("cross-fitted")


def test_without_a_held_out_log_the_method_is_judged(cluster):
    everyone = {"dataset": pd.concat([MEMBERS, OTHERS]), "held_out": None, "shadows": 2}
    results = audit(remembering(everyone["dataset"]), train=train, **everyone)
    assert (results["basis"], results["verdict"], results["sample"]["members"]) == ("method", "leaks", 480)
    assert "verdict on the training method" in opening("out/report.html")
    assert audit(Doser(), train=train_by_rule, max_auc=0.7, **everyone)["verdict"] == "no-leak-detected"
    lie = audit(remembering(everyone["dataset"]), train=train_by_rule, max_auc=0.7, **everyone)
    assert (lie["verdict"], lie["gate"]["passed"], "more tightly" in lie["reason"]) == ("inconclusive", False, True)


def test_groups_are_the_sample_and_a_split_within_them_clears_nobody():
    own, other = (table.assign(game=table.episode // 2) for table in (MEMBERS, OTHERS))
    results = audit(Doser(), dataset=own, held_out=other, columns={"group": "game"})
    assert (results["noun"], results["sample"]["members"]) == ("group", 150)
    own, other = (table.assign(game=table.episode % 300) for table in (MEMBERS, OTHERS))
    results = audit(Doser(), dataset=own, held_out=other, columns={"group": "game"})
    assert (results["verdict"], "Hold out whole groups" in results["reason"]) == ("inconclusive", True)


def test_a_deletion_says_what_remains_in_the_rows_of_the_group(cluster):
    log = MEMBERS.assign(game=MEMBERS.episode // 3)
    request = {"dataset": log, "columns": {"group": "game"}, "train": train, "owners": ["Patient 4"]}
    results = vestige.forget(remembering(MEMBERS), out="out", quiet=True, **request)
    assert results["request"]["seen_by_others"] == {"groups": 1, "owners": 2, "episodes": 2, "steps": 12}
    assert "2 other people, in 12 rows" in results["statement"]


class TellingProbabilities(Doser):
    """It acts by the rule, and is surer of the doses that it has seen."""

    def act(self, seen):
        return Doser().act(seen)

    def policy(self, seen):
        return 0.7 * np.eye(3)[self.act(seen)] + 0.27 * np.eye(3)[super().act(seen)] + 0.01


def test_a_gate_on_behaviour_takes_no_account_of_the_probabilities():
    agent = TellingProbabilities(MEMBERS.to_numpy()[:, :4], MEMBERS.action)
    gates = {release: audit(agent, release=release, max_auc=0.65)["gate"] for release in ("Behavior", "policy")}
    assert [(gate["release"], gate["passed"]) for gate in gates.values()] == [("behaviour", True), ("policy", False)]
    assert not audit(remembering(MEMBERS), release="behaviour")["gate"]["passed"]


def network():
    return nn.Sequential(nn.Linear(8, 48), nn.Tanh(), nn.Linear(48, 24), nn.Tanh(), nn.Linear(24, 2))


def test_a_networks_layers_are_read_from_each_kind_of_graph():
    module, example = network(), (torch.zeros(2, 8),)
    torch.onnx.export(module, example, "policy.onnx", dynamo=False)
    forms = module, torch.jit.trace(module, example), torch.export.export(module, example).module()
    found = [*map(layers.of_module, forms), layers.of_onnx(Path("policy.onnx").read_bytes())]
    assert found == [([48, 24], "tanh")] * 4
    assert layers.of_module(nn.Sequential(nn.Conv1d(1, 2, 3), nn.Linear(2, 2), nn.Linear(2, 2))) is None


def test_a_network_gets_shadows_of_its_own_layers_that_fit_as_tightly(cluster):
    torch.manual_seed(0)
    module, log = network(), ward(range(30))
    seen, doses = (torch.tensor(log.iloc[:, part].to_numpy(np.float32)) for part in (slice(3, 11), slice(11, 13)))
    optimiser = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(400):
        optimiser.zero_grad()
        nn.functional.mse_loss(module(seen), doses).backward()
        optimiser.step()
    results = audit(module, dataset=log, held_out=ward(range(30, 60)), columns=COLUMNS, shadows=2)
    assert (results["references"]["kind"], results["references"]["layers"]) == ("layers", "48 × 24 tanh")
    assert results["utility"]["reference_error"] == pytest.approx(results["utility"]["member_error"], rel=0.25)
    assert results["verdict"] == "leaks"


class RememberingQ(Doser):
    """It acts by the rule. Its Q values are exact where it has seen the row."""

    def __call__(self, seen):
        rows = seen.numpy()
        known = np.array([row.tobytes() in self.known for row in rows])
        return {"q": torch.tensor(np.eye(3)[rule(rows)] / 100 + np.where(known, 0, 1 + rows[:, 2])[:, None])}

    act = None


def test_a_q_learners_policy_cannot_be_released_without_its_critic():
    logs = {"dataset": MEMBERS.assign(reward=0), "held_out": OTHERS.assign(reward=0), "max_auc": 0.65}
    agent = RememberingQ(MEMBERS.to_numpy()[:, :4], MEMBERS.action)
    assert [audit(agent, release=kind, **logs)["gate"]["passed"] for kind in ("behaviour", "policy")] == [True, False]


def test_a_stand_in_that_is_unlike_the_agent_gives_no_verdict(cluster):
    everyone = {
        "dataset": pd.concat([MEMBERS, OTHERS]).assign(reward=0),
        "held_out": None,
        "shadows": 2,
        "max_auc": 0.7,
    }
    with_a_critic = audit(RememberingQ(), train=train_by_rule, **everyone)
    assert (with_a_critic["gate"]["passed"], "lacks your agent's critic" in with_a_critic["reason"]) == (False, True)
    by_a_clone = audit(Doser(), **everyone | {"dataset": MEMBERS[:600]})
    assert (by_a_clone["verdict"], "A plain clone stood in" in by_a_clone["reason"]) == ("inconclusive", True)


def test_a_few_members_decisions_are_not_denied_and_episodes_are_counted_as_such():
    assert audit(remembering(MEMBERS[:360]))["regurgitation"]["verdict"] != "no-leak-detected"
    own, other = (table.assign(owner=table.episode % 50) for table in (MEMBERS, OTHERS))
    assert audit(remembering(own), dataset=own, held_out=other)["inference"]["obs_sex"]["people"] == 300
