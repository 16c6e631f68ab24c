"""What users stored with a release opens whole, and nothing is trained again. make_fixtures.py made the files."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import vestige
from vestige import UserError
from vestige.agents.ppo.recipes import Recipe
from vestige.runtime.pool import Pool
from vestige.runtime.settings import all_keys, presets
from vestige.training.trainer import Training
from vestige.workflows.study.config import Config as StudyConfig
from vestige.workflows.sweep.space import Sweep
from vestige.workflows.unlearning.config import Config as UnlearningConfig

FIRST, SECOND = (Path(__file__).with_name(f"{commit}.zip") for commit in ("72f2d65", "429ec55"))
RELEASED = {archive: json.loads(zipfile.Path(archive, "released.json").read_text()) for archive in (FIRST, SECOND)}
COMMANDS = RELEASED[SECOND]["commands"]
# The key of a user's code covers its file's path, which differs here. The first dp-sgd on a log must not be reused.
NOT_REUSED = "own-defence", "audit-by-function", "audit-of-maps", "protection"
NOT_EXACT = {"status": "already removed", "verdict": "inconclusive"}
of_the_second = pytest.mark.parametrize("archive", [SECOND], ids=["429ec55"])


def each(names_in):
    cases = [(archive, name) for archive in RELEASED for name in names_in(archive)]
    return pytest.mark.parametrize(("archive", "name"), cases, ids=[f"{old.stem}-{name}" for old, name in cases])


@pytest.fixture
def archive():
    return FIRST


@pytest.fixture(autouse=True)
def _among_the_old_files(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    for file in tmp_path.glob("*/private/*.json"):
        file.write_text(file.read_text().replace("/released", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)


def forbid(monkeypatch, kind):
    """The attacks may run again. They must then give the old figures, but for the one that has been improved."""
    request = Pool.request

    def only_others(pool, job, inbox):
        assert job.key.startswith("attacks/") or not isinstance(job, kind), f"{job.label} is not in the store"
        request(pool, job, inbox)

    monkeypatch.setattr(Pool, "request", only_others)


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


def nearly(value):
    if isinstance(value, list):
        return [*map(nearly, value)]
    return pytest.approx(value, abs=1e-6) if isinstance(value, float) else value


def assert_same_figures(name, new, changed=()):
    old, new = figures(json.loads(Path(name, "results.json").read_text())), figures(new)
    old = {
        path: value
        for path, value in old.items()
        if not any(re.search(pattern, path) for pattern in (*changed, "/critic-dnn/"))
    }
    expected = {path: nearly(value) for path, value in old.items()}
    assert {path: new.get(path) for path in old} == expected


@pytest.mark.parametrize("archive", RELEASED, ids=lambda archive: archive.stem)
def test_every_key_and_preset_still_stands(archive):
    for kind, model in ("study", StudyConfig), ("unlearning", UnlearningConfig), ("sweep", Sweep):
        assert set(RELEASED[archive]["keys"][kind]) <= set(all_keys(model))
    assert set(RELEASED[archive]["presets"]) <= set(presets())


@each(lambda archive: [name for name in RELEASED[archive]["studies"] if name not in NOT_REUSED])
def test_a_study_trains_nothing_again_and_gives_the_same_figures(archive, name, monkeypatch, cluster):
    """A study on a log probes its agents again. An unlearning study then has the signals of every other command."""
    preset, settings = RELEASED[archive]["studies"][name]
    on_a_log = "unlearning" in preset or "offline" in preset
    forbid(monkeypatch, Training if on_a_log else object)
    settings = settings | ({"defense.repeatable": True} if name == "dp-lsl" else {})
    assert all(agent.stored for agent in vestige.dry_run(preset, settings, quiet=True))
    if not on_a_log:  # more attacks run by default now, and those have their own probes
        settings["attacks"] = json.loads(Path(name, "results.json").read_text())["config"]["attacks"]
    changed = ["^/config/methods", "^/config/defense/repeatable"]
    if name == "dp-map":  # the same noise has a lower ε by today's accountant
        changed.append("^/privacy/epsilon")
    if "unlearning" in preset:
        changed += [
            "^/(methods|controls)/[^/]+/(?!return)",
            "^/methods/scrub",
            "^/config/trajauditor/alpha",
            "^/(auditors|failed_controls|detectable_auc)",
        ]
    assert_same_figures(name, new := vestige.run(preset, settings, out="new", quiet=True), changed)
    if name == "dp-map":
        claimed = json.loads(Path(name, "results.json").read_text())["privacy"]["epsilon"]
        assert 0.85 * claimed < new["privacy"]["epsilon"] < claimed
    for folder in json.loads(Path("new/private/results.json").read_text()).get("stored", {}).values():
        assert Path("vestige-store", folder, "manifest.json").exists()


@of_the_second
@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in NOT_REUSED])
def test_a_command_trains_nothing_again_and_gives_the_same_figures(name, monkeypatch, cluster):
    """Only the AUCs, verdicts and counts are held to be equal, since the verdicts have gained tests."""
    if name not in ("deletion", "stopped-early"):
        forbid(monkeypatch, Training)
    function, agent, options = COMMANDS[name]
    new = getattr(vestige, function)(agent, out="new", quiet=True, **options)
    if function == "train_sharded":
        assert new["agents"] == {"trained": 0, "cached": 2}
        return
    assert_same_figures(name, new, ["^(?!.*(auc|/verdict|/original|/retained)$)"])
    if name == "deletion":  # one more agent now checks that so poor a fit can come from this log
        assert new["agents"] == {"trained": 1, "cached": 4}
    if name == "stopped-early":  # and one stands beside a protection's cost
        assert new["agents"]["trained"] == 1


def test_an_agent_whose_noise_came_from_the_seed_does_not_serve_where_it_must_not():
    preset, settings = RELEASED[FIRST]["studies"]["dp-lsl"]
    assert [agent.stored for agent in vestige.dry_run(preset, settings, quiet=True)] == [True] * 3 + [False] * 3


def test_a_new_field_of_a_recipe_changes_a_key_only_when_it_is_used():
    class Later(Recipe):
        dropout: float = 0

    assert Later().identity == Recipe().identity != Later(dropout=0.1).identity


@each(lambda archive: [folder.name for folder in zipfile.Path(archive).iterdir() if (folder / "results.json").exists()])
def test_every_kind_of_result_opens_whole(name):
    old = json.loads(Path(name, "results.json").read_text())
    opened = vestige.report(name)
    added = {"kind", "costs", "changes", "mechanism_check"}
    assert (bool(opened["kind"]), opened.keys() - added) == (True, old.keys() - added)
    assert "<h1>" in Path(name, "report.html").read_text()


@of_the_second
def test_a_studys_signals_and_agents_open():
    run = vestige.load_run("offline")
    assert len(run.signals) == 3 * len(run.labels)
    assert run.agents["target 1"].weights


def test_a_deletion_needs_no_agent_that_the_old_store_holds():
    options = {"dataset": "log.csv", "out": "new", "dry_run": True, "quiet": True}
    planned = vestige.forget("agent.d3", owners="user-2", method="shrink-perturb", references=3, **options)["planned"]
    assert [agent.stored for agent in planned] == [True]
    assert [agent.stored for agent in vestige.train_sharded("agent.d3", shards=2, **options)["planned"]] == [True] * 2
    assert vestige.forget("agent.d3", **options | {"dataset": "log.h5"}, episodes="3")["planned"][0].stored


def forget(agent, dataset, **request):
    return vestige.forget(agent, dataset=dataset, out=f"after-{agent}", quiet=True, **request)


def test_old_ledgers_agents_and_retained_data_serve_the_next_request(cluster):
    assert forget("deletion", "deletion/private/retained.csv", owners="user-2")["status"] == "already removed"
    assert forget("numbered", "numbered/private/retained.h5", episodes="3")["verdict"] == "exact"
    assert forget("deletion", "deletion/private/retained.csv", owners="user-3")["request"]["number"] == 2
    assert str(Path("deletion/agent.d3").absolute()) in vestige.purge("after-deletion")["files"]
    with pytest.raises(UserError, match="superseded"):  # both came from one original, and each holds the other's person
        forget("numbered", "numbered/private/retained.h5", episodes="4")


def test_an_old_hdf5_file_and_an_old_ensemble_serve_the_next_request(cluster):
    assert forget("numbered", "numbered/private/retained.h5", episodes="4")["request"]["retained"] == 22
    assert forget("ensemble", "log.csv", owners="user-3")["agents"] == {"trained": 1, "cached": 0}
    assert vestige.load_agent("ensemble").predict(np.zeros((2, 3))).shape == (2, 1)


def test_an_old_exact_is_not_repeated_while_the_scaler_holds_a_removed_value(cluster):
    request = {"dataset": "twice/private/retained.csv", "owners": "user-4", "out": "new", "quiet": True}
    assert b"987.25" in Path("twice/agent.d3").read_bytes()
    assert vestige.forget("twice", **request) == NOT_EXACT
    assert vestige.forget("twice", method="retrain", **request)["verdict"] == "exact"
    assert b"987.25" not in Path("new/agent.d3").read_bytes()


@of_the_second
def test_an_agent_that_was_protected_without_a_ledger_keeps_its_defence(cluster):
    request = {"dataset": "log.csv", "owners": "user-5", "quiet": True}
    record = vestige.report_ledger("protection", out="record")
    assert (record["guarantee"], record["withdrawn_guarantee"]) == (None, True)
    private = vestige.forget("protection", out="private", **request)["privacy"]
    assert (private["guarantee"], private["total"]["agents"]) == (True, 2)
    assert private["total"]["epsilon"] == pytest.approx(2 * private["epsilon"], rel=0.01)
    assert vestige.forget("stopped-early", out="early", **request)["training"]["steps"] == 4
    maps = {key: COMMANDS["protected-maps"][2][key] for key in ("env", "members")}
    assert vestige.forget("protected-maps", owners="site-1", out="maps", quiet=True, **maps)["defence"] == "remix"
    assert str(Path("protection/agent.onnx").absolute()) in vestige.purge("private")["files"]


@of_the_second
def test_ledgers_of_format_1_are_whole_and_serve_the_next_request(cluster):
    assert [vestige.check_ledger(name)["whole"] for name in ("second", "map-deletion")] == [True, True]
    records = [vestige.report_ledger(name, out=f"{name}-record") for name in ("second", "map-deletion")]
    assert [(own["data"]["noun"], len(own["deletions"])) for own in records] == [("episode", 2), ("map", 1)]
    later = vestige.forget("second", dataset="log.csv", owners="user-4", out="third", quiet=True)["request"]
    assert (later["number"], later["came_back"], later["retained"]) == (3, 6, 15)
    maps = {"env": COMMANDS["map-deletion"][2]["env"], "members": "members.txt", "quiet": True}
    assert vestige.forget("map-deletion", owners="site-0", out="again", **maps) == NOT_EXACT
    assert vestige.forget("map-deletion", owners="site-1", out="again", **maps)["request"]["retained"] == 2
    assert {str(Path(name, "agent.d3").absolute()) for name in ("deletion", "second")} <= {
        *vestige.purge("third")["files"]
    }
