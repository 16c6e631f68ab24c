"""Whom a deletion request selects, what its ledger may claim, and what is left in the files that it hands on."""

import itertools
import json
import os
import shutil
import time
from pathlib import Path

import d3rlpy
import numpy as np
import pandas as pd
import pytest
import torch
from d3rlpy.dataset import Episode
from typer.testing import CliRunner

import vestige
from offline_cases import as_table, logged
from vestige import UserError
from vestige.cli import app
from vestige.runtime.store import Store

PLANTED = 987.25
OWNERS = ["Lee", "Ann", "Lee, Kim", "aB3x", "Ab3X", "outlier", "other", "last"]
QUICK = {"method": "trajdeleter", "verify": False, "settings": {"steps": 2}}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(name="agent.d3", planted=PLANTED, bound=None, digits=9, seed=0):
    """With no `bound`, d3rlpy fits the action scaler, whose maximum is then the outlier's action."""
    data = logged(16)
    data[5].actions[0, 0] = planted
    table = as_table(data)
    table.assign(owner=[OWNERS[number % 8] for number in table.episode - 100]).to_csv(
        "log.csv", index=False, float_format=f"%.{digits}g"
    )
    d3rlpy.seed(seed)
    small, ends = d3rlpy.models.VectorEncoderFactory([4]), (np.full(2, -bound), np.full(2, bound)) if bound else ()
    networks = {"actor_encoder_factory": small, "critic_encoder_factory": small}
    agent = d3rlpy.algos.TD3PlusBCConfig(
        batch_size=8, action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(*ends), **networks
    ).create()
    buffer = d3rlpy.dataset.create_infinite_replay_buffer([Episode(*one.for_d3rlpy([4])) for one in data])
    agent.fit(buffer, 4, 4, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    agent.save(name)


def forget(agent, owners, out, **options):
    dataset = retained if (retained := Path(agent, "private/retained.csv")).exists() else "log.csv"
    return vestige.forget(agent, owners=owners, out=out, **{"dataset": dataset, "quiet": True} | options)


def holding(folder, value=PLANTED):
    """The files that hold the value, as text or as a number of either width."""
    forms = f"{value:.5g}"[:-1].encode(), np.float32(value).tobytes(), np.float64(np.float32(value)).tobytes()
    return [
        file.name
        for file in Path(folder).rglob("*")
        if file.is_file() and any(form in file.read_bytes() for form in forms)
    ]


@pytest.mark.parametrize(("owner", "method"), [("outlier", "retrain"), ("other", "retrain"), ("other", "sharded")])
@pytest.mark.parametrize("planted", [PLANTED, 987.0])
def test_no_byte_of_an_exact_result_holds_a_value_that_an_earlier_method_left(cluster, owner, method, planted):
    train(planted=planted)
    forget("agent.d3", "outlier", "first", **QUICK)
    assert vestige.load_agent("first").agents[0].action_scaler.maximum.max() == planted
    assert forget("first", owner, "second", method=method)["verdict"] == "exact"
    assert max(one.action_scaler.maximum.max() for one in vestige.load_agent("second").agents) < 1
    assert holding("second") == []


@pytest.mark.parametrize("options", [{}, {"method": "sharded"}, QUICK | {"method": "shrink-perturb"}], ids=str)
def test_a_log_with_rounded_numbers_does_not_hide_that_the_scaler_was_fitted(cluster, options):
    train(planted=987.2534, digits=3)
    assert holding(".", 987.2534) == ["agent.d3"]
    forget("agent.d3", "outlier", "first", **options)
    assert holding("first", 987.2534) == []


def test_declared_bounds_outlive_every_request(cluster):
    train(planted=0.5, bound=2.0)
    forget("agent.d3", "outlier", "first", **QUICK)
    forget("first", "other", "second")
    assert vestige.load_agent("second").agents[0].action_scaler.maximum.tolist() == [2, 2]


def test_an_audit_detects_a_value_that_the_scaler_kept(cluster):
    train()
    results = forget("agent.d3", "outlier", "first", **QUICK | {"verify": True, "references": 3})
    assert (results["verdict"], "A scaler" in results["reason"]) == ("still-detectable", True)


def test_a_ledger_speaks_only_for_its_own_agent_and_a_repeat_gets_its_own_verdict(cluster):
    train("other.d3", seed=1)
    train()
    assert forget("agent.d3", "Lee", "first")["verdict"] == "exact"
    with pytest.raises(UserError, match="did not give"):
        forget("other.d3", "Lee", "never", ledger="first/private/ledger.json")
    forget("first", "Ann", "second", **QUICK)
    assert forget("second", "Lee", "never")["verdict"] == "exact"
    forget("second", "last", "third")
    repeats = [forget("third", names, "never")["verdict"] for names in ("Lee", "Ann", "last", ["Lee", "Ann"])]
    assert repeats == ["exact", "inconclusive", "exact", "inconclusive"]
    forget("third", "Ann", "fourth", method="retrain")
    assert forget("fourth", "Ann", "never") == {"status": "already removed", "verdict": "exact"}

    shutil.copy("agent.d3", "first/agent.d3")
    with pytest.raises(UserError, match="never overwritten"):
        forget("agent.d3", "Lee", "first", store="another")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--owner", "Lee,Ann"], "2 ('Ann', 'Lee')"),
        (["--owner", "lee,  kim"], "1 ('Lee, Kim')"),
        (["--owner", "aB3x", "--owner", "Ab3X"], "2 ('Ab3X', 'aB3x')"),
        (["--owner", "aB3x", "--owner", "Lee", "--exact"], "2 ('Lee', 'aB3x')\n"),
    ],
)
def test_the_console_names_every_owner_that_is_selected(arguments, named):
    train()
    command = ["forget", "agent.d3", "--dataset", "log.csv", "--out", "first", "--dry-run", *arguments]
    assert f"Owners selected: {named}" in CliRunner().invoke(app, command, catch_exceptions=False).stderr


def test_exact_takes_a_name_as_typed_and_leaves_its_namesake_to_a_later_request(cluster):
    train()
    for name, message in ("Lee, Ann", "no owner 'Lee, Ann'"), ("ab3x", "but it has 'Ab3X', 'aB3x'"):
        with pytest.raises(UserError, match=message):
            forget("agent.d3", name, "never", exact=True)
    forget("agent.d3", "aB3x", "first", exact=True)
    assert set(pd.read_csv("first/private/retained.csv").owner) == set(OWNERS) - {"aB3x"}
    assert forget("first", "aB3x", "never", exact=True)["status"] == "already removed"
    assert forget("first", "Ann", "never", dataset="log.csv", dry_run=True)["planned"][0].records == 12
    assert forget("first", ["Ab3X", "Lee,Ann"], "second")["request"]["episodes"] == 6
    assert json.loads(Path("second/private/results.json").read_text())["owners"] == ["Ab3X", "Ann", "Lee"]
    assert "<li>Ab3X</li>" in Path("second/private/report.html").read_text()


def test_the_number_of_references_follows_from_the_inputs_alone(monkeypatch):
    def references(steps):
        return (
            len(
                forget("agent.d3", "Lee", "never", **QUICK | {"verify": True}, train_steps=steps, dry_run=True)[
                    "planned"
                ]
            )
            - 1
        )

    train()
    for cores, tick in (1, 1), (256, 1e-6):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        monkeypatch.setattr(time, "perf_counter", itertools.count(0, tick).__next__)
        assert [*map(references, (1000, 50_000, 90_000, 10**6))] == [20, 10, 5, 0]


def test_the_callers_random_state_is_left_alone():
    train()
    torch.manual_seed(123)
    before = torch.get_rng_state()
    vestige.load_agent("agent.d3")
    forget("agent.d3", "Lee", "never", dry_run=True)
    assert torch.equal(torch.get_rng_state(), before)


def test_purge_lists_weights_that_have_no_manifest_and_stores_that_it_cannot_vouch_for(cluster):
    train()
    forget("agent.d3", "Lee", "first")
    for folder in f"vestige-store/agents/{'0' * 64}", "vestige-store/mine/model":
        Path(folder).mkdir(parents=True)
        Path(folder, "arrays.safetensors").write_bytes(b"weights")
    found = vestige.purge("first", stores=["memory://bucket"], delete=True)
    assert ([Path(name).name for name in found["entries"]], found["versioned"]) == (["0" * 64], ["memory://bucket"])
    assert [Path(folder).exists() for folder in (*found["entries"], "vestige-store/mine/model")] == [False, True]


def with_owners(names, file="log.csv"):
    table = pd.read_csv("log.csv", dtype=str)
    table.assign(owner=[names[int(number) % len(names)] for number in table.episode]).to_csv(file, index=False)


def test_owners_match_in_any_unicode_form_and_a_near_miss_is_named_but_never_taken():
    def selected(name):
        command = ["forget", "agent.d3", "--dataset", "log.csv", "--out", "never", "--dry-run", "--owner", name]
        return CliRunner().invoke(app, command, catch_exceptions=False).stderr

    train()
    with_owners(["Zoe\u0308", "\uff21\uff11", "7.0", "012", "12", "José", "Kim", "Lee"])
    assert "selected: 1 ('Zoe\u0308')" in selected("zo\u00eb")
    assert "selected: 1 ('\uff21\uff11')" in selected("a1")
    assert "selected: 1 ('12')\nNot selected, though the name is nearly the same: '012'" in selected("12")
    for typed, near in ("7", "'7.0'"), ("007", "'7.0'"), ("12.0", "'012', '12'"), ("Jose", "'José'"):
        with pytest.raises(UserError, match=f"but it has {near}"):
            selected(typed)


def test_a_grown_log_is_taken_in_without_those_who_left(cluster, blank_figures):
    train(planted=0.5, bound=2.0)
    with_owners([*"1234567", "8"])
    forget("agent.d3", "7", "first")
    later = as_table(logged(3, seed=5)).replace({"Person 0": "7", "Person 1": "1", "Person 2": "9"})
    later = later.assign(episode=later.episode + 100)
    pd.concat([pd.read_csv("log.csv", dtype=str), later]).to_csv("grown.csv", index=False)
    pd.concat([pd.read_csv("log.csv", dtype=str), later.replace({"7": "007"})]).to_csv("padded.csv", index=False)
    with pytest.raises(UserError, match="new owner '007'"):
        forget("first", "2", "never", dataset="padded.csv")
    grown = pd.read_csv("grown.csv", dtype=str)
    grown.replace({"owner": {"7": "MRN-seven"}}).to_csv("renamed.csv", index=False)
    grown.drop(columns="owner").to_csv("nameless.csv", index=False)
    grown.replace({"owner": {"3": "7"}}).to_csv("merged.csv", index=False)
    for name, message in ("renamed", "who has episodes of"), ("nameless", "no owners"), ("merged", "has trained on"):
        with pytest.raises(UserError, match=message):
            vestige.update("first", dataset=f"{name}.csv", out="never")
    assert forget("first", "7", "never", dataset="merged.csv", dry_run=True)["planned"][0].records == 14
    with pytest.raises(UserError, match="no new episode"):
        vestige.update("first", dataset="log.csv", out="never")
    request = forget("first", "2", "second", dataset="grown.csv")["request"]
    assert (request["added"], request["came_back"], request["retained"]) == (2, 3, 14)
    assert json.loads(Path("second/private/results.json").read_text())["came_back"]["owners"] == ["7"]
    assert {*pd.read_csv("second/private/retained.csv").owner} == {1, 3, 4, 5, 6, 8, 9}
    gone = {one.id for one in logged(1, seed=5)}
    assert not any(gone & {*facts["saw"]} for _, facts in Store("vestige-store").facts())


def test_ledger_check_finds_each_kind_of_break(cluster, blank_figures):
    train()
    forget("agent.d3", "Lee", "first", **QUICK)
    Path("two.txt").write_text("Ann\n\nlast\nANN\nLee\n")
    assert [row["number"] for row in forget("first", (), "second", requests="two.txt")["requests"]] == [2, 3]
    assert Path("second/records/3/private/report.html").exists()
    Path("unknown.txt").write_text("other\nLee Ann\n")
    with pytest.raises(UserError, match="line 2: 'Lee Ann' is not the name of an owner"):
        forget("agent.d3", (), "never", requests="unknown.txt")
    found, place = vestige.check_ledger("second"), Path("second/private/ledger.json")
    assert (found["problems"], found["requests"][0]["verdict"], found["requests"][0]["standing"]) == (
        [],
        "inconclusive",
        "exact",
    )
    whole = json.loads(place.read_text())
    first, second, third = whole["requests"]
    bare = [{key: value for key, value in one.items() if key != "digest"} for one in whole["requests"]]
    for change, problem in [
        ({"requests": [first | {"verdict": "exact"}, second, third]}, "request 1, or one before it"),
        ({"requests": [first, third]}, "request 2, or one before it"),
        ({"requests": [second, third]}, "request 1, or one before it"),
        ({"requests": [first]}, "did not give"),
        ({"requests": [first, second]}, "lacks the entry"),
        ({"requests": bare}, "lacks the entry"),
        ({"ids": {}}, "retained episodes"),
    ]:
        place.write_text(json.dumps(whole | change))
        result = CliRunner().invoke(app, ["ledger", "check", str(place)])
        assert (result.exit_code, problem in result.output) == (3, True)
    with pytest.raises(UserError, match="not as Vestige wrote it"):
        forget("second", "other", "never")
