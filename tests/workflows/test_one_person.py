"""The tutorial's story on its intensive-care table, and the evidence for one person of its 300."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import vestige
from cases import commands_in, python_in
from offline_cases import served
from vestige import UserError
from vestige.agents.d3rlpy import d3_files
from vestige.cli import app
from vestige.workflows.deletion.log import deletion as workflow

AUDIT, FIRST, SECOND, SHARD, UPDATE, CHECK, PURGE, EXPORT = commands_in("docs/tutorials/deletion.md")
ON_THE_LOG = {"dataset": "icu.csv", "columns": "columns.yaml", "quiet": True}


def run(command, code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == code
    return result.output


def results_in(folder):
    return json.loads(Path(folder, "results.json").read_text())


@pytest.fixture(scope="module")
def after_the_first_request(cluster, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("ward")):
        exec(python_in("docs/tutorials/deletion.md", "TD3PlusBC"), {})
        assert "cheap enough to prefer" in run(FIRST)
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(after_the_first_request, tmp_path, monkeypatch, blank_figures):
    shutil.copytree(after_the_first_request, tmp_path, dirs_exist_ok=True)
    ledger = tmp_path / "first/private/ledger.json"
    ledger.write_text(ledger.read_text().replace(str(after_the_first_request), str(tmp_path)))
    monkeypatch.chdir(tmp_path)


def test_one_person_gets_a_statement_and_a_record_that_names_nobody():
    results = results_in("first")
    person, trial = results["person"], results["person"]["trial"]
    assert (trial["owners"], trial["reused"], trial["after"]["auc"]) == (299, False, pytest.approx(0.5, abs=0.08))
    assert min(person["before"]["percentile"], trial["before"]["auc"], person["members"]["auc"]) > 0.85
    assert person["after"]["score"] < person["before"]["score"] - 1
    assert results["with_original"]["auc"] > 0.8
    page = Path("first/report.html").read_text()
    assert all(part in page for part in ("2 episodes of one person", "person_among_strangers", "tells who left"))
    assert b"P007" not in b"".join(path.read_bytes() for path in Path("first").iterdir() if path.is_file())
    again = vestige.verify("first", original="agent.d3", owners="P007", out="again", **ON_THE_LOG)
    assert (again["verdict"], again["agents"]["trained"]) == (results["verdict"], 0)


def test_the_rest_of_the_story():
    run(AUDIT)
    assert results_in("audit")["verdict"] == "leaks"

    run(SECOND)
    records = [results_in(f"second/records/{number}") for number in (2, 3)]
    assert [(one["request"]["episodes"], one["person"]["trial"]["reused"]) for one in records] == [(2, True)] * 2
    assert results_in("second")["agents"] == {"trained": 1, "cached": 8}
    assert [results_in(f"second/records/{number}/private")["owners"] for number in (2, 3)] == [["P101"], ["P250"]]
    assert "Already removed" in run(["forget", "second", *SECOND[2:-1], "never"])

    run(SHARD)
    assert "'P007', 'P101', 'P250'" in run(UPDATE)
    third, kept = results_in("third"), pd.read_csv("third/private/retained.csv")
    assert (third["verdict"], third["request"]["added"], third["request"]["came_back"]) == ("exact", 6, 6)
    assert {*kept.patient} == {f"P{n:03}" for n in [*range(300), 400, 401, 402] if n not in (7, 101, 250)}
    changed = [
        file for file in Path("sharded").glob("*.d3") if file.read_bytes() != Path("third", file.name).read_bytes()
    ]
    assert 1 <= len(changed) == third["agents"]["trained"] <= 3

    assert "The ledger is intact" in run(CHECK)
    found = vestige.check_ledger("third")
    assert [row["standing"] for row in found["requests"]] == ["exact"] * 4
    assert {"agent.d3", "icu.csv", "icu-next-month.csv"} == {Path(name).name for name in found["owed"]["yours"]}
    assert {"first", "second"} <= {Path(name).parent.name for name in found["owed"]["files"]}  # they are not exact
    assert len(found["owed"]["entries"]) > 8
    assert str(Path("second/private/retained.csv").absolute()) not in found["owed"]["files"]
    run(PURGE)
    assert vestige.check_ledger("third")["owed"] == found["owed"] | {"files": [], "entries": []}

    run(EXPORT)
    seen = kept.iloc[:50, 3:27].to_numpy("float32")
    np.testing.assert_allclose(
        served("policy.onnx", observation=seen), vestige.load_agent("third").predict(seen), atol=1e-5
    )
    with pytest.raises(UserError, match="never overwritten"):
        vestige.export("third", out="policy.onnx")


FAKES = """
import torch

def unchanged(request):
    pass

def rescaled(request):
    for weight in request.agent.impl.modules.policy._fc.parameters():
        weight.data *= 0.9
"""


@pytest.mark.parametrize("method", ["fakes:unchanged", "fakes:rescaled", "fine-tune"])
def test_a_method_that_only_pretends_fails_on_the_stand_ins(method):
    Path("fakes.py").write_text(FAKES)
    results = vestige.forget("agent.d3", owners="P007", method=method, settings={"steps": 50}, out="fake", **ON_THE_LOG)
    assert (results["verdict"], results["person"]["trial"]["cleared"]) == ("still-detectable", False)


def test_a_fake_file_is_not_cleared_by_the_ledger_of_a_real_deletion():
    agent = d3_files.read(Path("agent.d3")).agent
    for weight in agent.impl.modules.policy.parameters():
        weight.data += 1e-4 * torch.randn_like(weight)
    d3_files.write(Path("first/noisy.d3"), agent)
    for file, owner in ("first/noisy.d3", "P007"), ("first/agent.d3", "P008"):  # the second removed someone else
        results = vestige.verify(file, original="agent.d3", owners=owner, out=owner, **ON_THE_LOG)
        assert results["verdict"] in ("still-detectable", "inconclusive")
        assert results["person"]["trial"]["after"] is None


def test_relearn_is_the_default_only_where_retraining_is_slow_and_its_trial_is_stored(monkeypatch):
    def method(**options):
        plan = vestige.forget("first", owners="P101", out="never", dry_run=True, **ON_THE_LOG | options)
        return [one.name for one in plan["planned"]]

    monkeypatch.setattr(workflow, "trial_findings", lambda arrays: judged)
    judged = {"cleared": True}
    assert method() == ["retrain"]
    monkeypatch.setattr(workflow, "CHEAP_SECONDS", 0)
    assert (method(), method(store="empty"), method(verify=False)) == (["relearn"], ["retrain"], ["retrain"])
    judged = {"cleared": False}
    assert method() == ["retrain"]
