"""Agents that leak, in ways that an average over a sample of records would hide."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import vestige
from audit_cases import SIGHT
from log_cases import COLUMNS, SEEN, rule, ward
from vestige import UserError
from vestige.records import log_members


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)


def logs(people, stays=1):
    return [ward(range(start, start + people), stays=stays, steps=5) for start in (0, people)]


def audit(own, other, recalled, **options):
    for name, table in {"train": own, "other": other, "recalled": recalled}.items():
        table.to_csv(f"{name}.csv", index=False)
    usual = {"dataset": "train.csv", "held_out": "other.csv", "columns": COLUMNS, "shadows": 0, "max_auc": 0.6}
    return vestige.audit("log_cases:recalling", out="out", store="store", quiet=True, **usual | options)


def private():
    return json.loads(Path("out/private/results.json").read_text())


def test_one_percent_of_people_replayed_is_a_leak_and_they_are_named_in_private():
    own, other = logs(2500)
    results = audit(own, other, own[: 25 * 5])
    assert (results["verdict"], results["gate"]["passed"]) == ("leaks", False)
    assert results["attacks"][results["strongest"]]["auc"] < 0.55
    assert {*own.patient[: 25 * 5]} <= {*private()["standing_out"]["ids"][:30]}
    assert "Patient" not in Path("out/results.json").read_text() + Path("out/report.html").read_text()
    results = audit(own, other, own[:0])
    assert (results["verdict"], results["gate"]["passed"]) == ("no-leak-detected", True)


def test_one_replayed_episode_among_an_owners_many_is_found():
    own, other = logs(600, stays=12)
    assert audit(own, other, own[own.stay_id.isin(7000 + 12 * np.arange(25))])["verdict"] == "leaks"


def test_people_outside_the_sample_are_asked_about_too(monkeypatch):
    monkeypatch.setattr(log_members, "MOST_EPISODES", 900)
    own, other = logs(1500)
    assert audit(own, other, own[:0])["verdict"] == "no-leak-detected"
    unasked = own[~own.patient.isin({record["id"] for record in private()["records"]})]
    assert audit(own, other, unasked[: 25 * 5])["verdict"] == "leaks"


def test_a_few_people_who_are_easy_to_predict_for_any_agent_are_no_leak():
    own, other = logs(2500)
    own.loc[: 40 * 5 - 1, ["fluid", "vaso"]] = rule(own[SEEN].to_numpy()[: 40 * 5]).round(4)
    results = audit(own, other, own[:0])
    assert (results["verdict"], results["gate"]["passed"]) == ("inconclusive", False)


def test_weak_shadows_may_find_a_leak_but_clear_nobody(cluster):
    own, other = logs(900)
    weak = {"shadows": 2, "train": "log_cases:train_badly"}
    results = audit(own, other, own[:0], **weak)
    assert (results["verdict"], results["gate"]["passed"]) == ("inconclusive", False)
    assert "fit their members less tightly" in results["gate"]["reason"]
    assert audit(own, other, own, **weak)["verdict"] == "leaks"


@pytest.mark.parametrize(
    ("env", "wrappers"),
    [("Corridor", ["audit_cases:ForgetsSeed"]), ("Corridor", ["audit_cases:TakesSeedsInTurn"]), ("Unseeded", [])],
)
@pytest.mark.parametrize("command", ["audit", "protect", "forget"])
def test_a_seed_that_does_not_fix_the_record_is_refused(command, env, wrappers):
    Path("seeds.txt").write_text("0-39")
    options = {"env": f"audit_cases:{env}", "wrappers": wrappers, "members": "seeds.txt", "out": "out"}
    torch.jit.script(torch.nn.Linear(SIGHT, 2)).save("agent.pt")
    if command == "forget":
        options |= {"seeds": "3", "train": "audit_cases:train_on_seeds"}
    with pytest.raises(UserError, match="a seed does not fix the record"):
        getattr(vestige, command)("agent.pt", trust_pickle=True, store="store", quiet=True, **options)
    assert not Path("out").exists()


def test_a_study_refuses_such_a_task_too():
    with pytest.raises(UserError, match="a seed does not fix the record"):
        vestige.run("smoke", {"task": "audit_cases:Unseeded"}, out="out", store="store", quiet=True)
