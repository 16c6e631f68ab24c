"""What users wrote against commit 72f2d65, or stored with it, still works. make_fixtures.py made the files."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import interface
import numpy as np
import pytest

import vestige
from vestige.agents.ppo.recipes import Recipe
from vestige.runtime.pool import Pool
from vestige.runtime.settings import all_keys, presets
from vestige.workflows.study.config import Config as StudyConfig
from vestige.workflows.sweep.space import Sweep
from vestige.workflows.unlearning.config import Config as UnlearningConfig

ARCHIVE = Path(__file__).with_name("72f2d65.zip")
RELEASED = json.loads(zipfile.Path(ARCHIVE, "released.json").read_text())
KINDS = "study", "unlearning", "sweep", "comparison", "analysis", "audit", "deletion"
NOT_EXACT = {"status": "already removed", "verdict": "inconclusive"}


@pytest.fixture(autouse=True)
def _among_the_old_files(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    for file in tmp_path.glob("*/private/ledger.json"):
        file.write_text(file.read_text().replace("/released", str(tmp_path)))
    monkeypatch.chdir(tmp_path)


def figures(results, path=""):
    """Every value by its path, less the wording and the intervals, which have been corrected."""
    if not isinstance(results, dict):
        return {path: results}
    skipped = re.compile("interval|reason|description|versions|^agents|tpr_at_fpr")
    return {
        name: one
        for key in results
        if not skipped.search(key)
        for name, one in figures(results[key], f"{path}/{key}").items()
    }


def test_every_signature_option_key_and_preset_still_stands():
    signatures = interface.signatures()
    for name, parameters in RELEASED["signatures"].items():
        required = {one[0] for one in parameters if one[2] is None}  # it may have become optional
        now = [[own, kind, None if own in required else default] for own, kind, default in signatures[name]]
        added = [one for one in now if one not in parameters]
        assert [one for one in now if one in parameters] == parameters, name
        assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in added), name
    options = interface.options()
    for name, (required, *rest) in RELEASED["options"].items():
        assert (options[name][0] <= required, options[name][1:]) == (True, rest), name
    commands = {name.rpartition(" ")[0] for name in RELEASED["options"]}
    assert not any(
        options[name][0] for name in options.keys() - RELEASED["options"].keys() if name.rpartition(" ")[0] in commands
    )
    for kind, model in ("study", StudyConfig), ("unlearning", UnlearningConfig), ("sweep", Sweep):
        assert set(RELEASED["keys"][kind]) <= set(all_keys(model))
    assert set(RELEASED["presets"]) <= set(presets())


@pytest.mark.parametrize("name", RELEASED["studies"])
def test_a_study_computes_nothing_again_and_gives_the_same_figures(name, monkeypatch):
    monkeypatch.setattr(Pool, "request", lambda pool, job, inbox: pytest.fail(f"{job.label} is not in the store"))
    preset, settings = RELEASED["studies"][name]
    settings = settings | ({"defense.repeatable": True} if name == "dp-lsl" else {})
    assert all(agent.stored for agent in vestige.dry_run(preset, settings, quiet=True))
    if "unlearning" not in preset:  # more attacks run by default now, and those have their own probes
        settings["attacks"] = json.loads(Path(name, "results.json").read_text())["config"]["attacks"]
    old, new = (
        figures(json.loads(Path(name, "results.json").read_text())),
        figures(vestige.run(preset, settings, out="new", quiet=True)),
    )
    for changed in "/config/methods", "/config/defense/repeatable":
        old.pop(changed, None)
    expected = {path: pytest.approx(value) if isinstance(value, float) else value for path, value in old.items()}
    assert {path: new[path] for path in old} == expected
    for folder in json.loads(Path("new/private/results.json").read_text()).get("stored", {}).values():
        assert Path("vestige-store", folder, "manifest.json").exists()


def test_an_agent_whose_noise_came_from_the_seed_does_not_serve_where_it_must_not():
    preset, settings = RELEASED["studies"]["dp-lsl"]
    assert [agent.stored for agent in vestige.dry_run(preset, settings, quiet=True)] == [True] * 3 + [False] * 3


def test_a_new_field_of_a_recipe_changes_a_key_only_when_it_is_used():
    class Later(Recipe):
        dropout: float = 0

    assert Later().identity == Recipe().identity != Later(dropout=0.1).identity


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_result_opens_whole(kind):
    old = json.loads(Path(kind, "results.json").read_text())
    opened = vestige.report(kind)
    assert (opened["kind"], opened.keys() - old.keys()) == (kind, {"kind"})
    assert "<h1>" in Path(kind, "report.html").read_text()


def test_a_deletion_needs_no_agent_that_the_old_store_holds():
    options = {"dataset": "log.csv", "out": "new", "dry_run": True, "quiet": True}
    for method in "scrub", "shrink-perturb":
        planned = vestige.forget("agent.d3", owners="user-2", method=method, references=3, **options)["planned"]
        assert [agent.stored for agent in planned] == [True]
    assert [agent.stored for agent in vestige.train_sharded("agent.d3", shards=2, **options)["planned"]] == [True] * 2
    assert vestige.forget("agent.d3", **options | {"dataset": "log.h5"}, episodes="3")["planned"][0].stored


def test_old_ledgers_agents_retained_data_and_ensembles_serve_the_next_request(cluster):
    def forget(agent, dataset, **request):
        return vestige.forget(agent, dataset=dataset, out=f"after-{agent}", quiet=True, **request)

    assert forget("deletion", "deletion/private/retained.csv", owners="user-2")["status"] == "already removed"
    assert forget("numbered", "numbered/private/retained.h5", episodes="3")["verdict"] == "exact"
    assert forget("deletion", "deletion/private/retained.csv", owners="user-3")["request"]["number"] == 2
    assert forget("numbered", "numbered/private/retained.h5", episodes="4")["request"]["retained"] == 22
    assert forget("ensemble", "log.csv", owners="user-3")["agents"] == {"trained": 1, "cached": 0}
    assert vestige.load_agent("ensemble").predict(np.zeros((2, 3))).shape == (2, 1)
    assert str(Path("deletion/agent.d3").absolute()) in vestige.purge("after-deletion")["files"]


def test_an_old_exact_is_not_repeated_while_the_scaler_holds_a_removed_value(cluster):
    request = {"dataset": "twice/private/retained.csv", "owners": "user-4", "out": "new", "quiet": True}
    assert b"987.25" in Path("twice/agent.d3").read_bytes()
    assert vestige.forget("twice", **request) == NOT_EXACT
    assert vestige.forget("twice", method="retrain", **request)["verdict"] == "exact"
    assert b"987.25" not in Path("new/agent.d3").read_bytes()
