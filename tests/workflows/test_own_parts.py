"""Parts of a user's own: the files in examples/, their parameters, entry points, and parts that break the contract."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import vestige
from processes import ROOT, SEED
from vestige import UserError
from vestige.runtime.settings import parse_overrides
from vestige.workflows.contracts import TINY

EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("my_*.py"))
QUIET = {"quiet": True, "out": "out"}
BROKEN = '''
import os
import numpy as np
import vestige
from my_task import Corridor
from vestige_analysis import Scores, attack

@attack(needs="returns")
def moody(shadows, targets, rng):
    return Scores(np.random.default_rng().random((len(targets), len(targets[0].returns))))

class Restless(Corridor):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int.from_bytes(os.urandom(4)))

class Rounded(vestige.Defence):
    """Half of the records, and coarse weights."""
    def __init__(self, digits: int):
        self.digits = digits
    def records(self, records, rng):
        return records[::2]
    def weights(self, weights, rng):
        return {name: array.round(self.digits) for name, array in weights.items()}

class Short(vestige.Defence):
    def gradient(self, gradient, rng):
        return gradient[1:]

def peeks(request):
    request.checkpoints()
'''

pytestmark = pytest.mark.usefixtures("cluster", "blank_figures")


@pytest.fixture(autouse=True)
def _among_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "others.py").write_text(BROKEN)
    monkeypatch.chdir(tmp_path)
    yield
    for name in *EXAMPLES, "others":
        sys.modules.pop(name, None)


def documented(example):
    """The source and the settings of the command that an example starts with."""
    _, _, source, *options = shlex.split(Path(f"{example}.py").read_text().split('"""')[1])
    return source, parse_overrides(options[1::2])


def test_there_is_a_short_example_of_each_kind():
    assert {name.removeprefix("my_") for name in EXAMPLES} == {*vestige.runtime.plugins.KINDS}
    assert max(len(Path(f"{name}.py").read_text().splitlines()) for name in EXAMPLES) <= 40


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_plans_as_documented_and_meets_its_contract(example):
    source, settings = documented(example)
    assert vestige.dry_run(source, settings, quiet=True)
    name = next(value for value in settings.values() if example in str(value)).rpartition(",")[2]
    parameters = {key: value for key, value in settings.items() if key.startswith("parameters.")}
    assert "same seed" in vestige.check_part(example.removeprefix("my_"), name, parameters, quiet=True)[-1]


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("attack", "others:moody", "other results when the study was run again"),
        ("task", "others:Restless", "must come from self.np_random"),
        ("defence", "others:Short", "others:Short failed: `gradient` must give finite numbers in the shape"),
        ("defence", "my_task:Corridor", "subclass of vestige.Defence"),
        ("signal", "others:peeks", "must say what it needs"),
        ("method", "others:peeks", "must ask for them"),
        ("attack", "rmia", "not .* your own"),
    ],
)
def test_a_part_that_breaks_the_contract_is_told_how(kind, name, message):
    with pytest.raises(UserError, match=message):
        vestige.check_part(kind, name, quiet=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parameters.Smoothing.strength": "much"}, "parameters.Smoothing.strength: should be a valid number"),
        ({"parameters.Smoothing.strength": True}, "should be a number, not true"),
        ({"parameters.Smoothing.strenght": 1}, "Its parameters are strength, hidden_share"),
        ({"parameters.smoothing.strength": 1}, "Your own parts here are Smoothing"),
        ({"defense.strength": 1}, "parameters.NAME.KEY"),
        ({"defense.kind": "others:Rounded"}, "parameters.Rounded.digits must be set"),
    ],
)
def test_a_wrong_parameter_is_refused_before_any_work(settings, message):
    with pytest.raises(UserError, match=message):
        vestige.dry_run("smoke", {"defense.kind": "my_defence:Smoothing"} | settings, quiet=True)


def test_a_parameter_and_an_edit_reach_the_store_key_and_a_default_does_not():
    def new_agents(**parameters):
        settings = {"defense.kind": "my_defence:Smoothing", "parameters.Smoothing": parameters}
        return vestige.run("smoke", TINY | settings, **QUIET)["agents"]["trained"]

    assert [new_agents(), new_agents(strength=1), new_agents(strength=2)] == [6, 0, 3]
    Path("my_defence.py").write_text(Path("my_defence.py").read_text().replace(".square()", ".abs()"))
    del sys.modules["my_defence"]
    assert new_agents() == 3


def test_an_entry_point_names_a_part(tmp_path, monkeypatch):
    (about := tmp_path / "mine-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[vestige.defences]\nrounded = others:Rounded\n")
    monkeypatch.syspath_prepend(tmp_path)
    results = vestige.run("smoke", TINY | {"defense.kind": "rounded", "parameters.rounded.digits": 1}, **QUIET)
    weights = vestige.load_run("out").agents["target 1"].weights["weights.trunk.0.weight"]
    assert (results["defense"]["description"], (weights == weights.round(1)).all()) == (
        "Half of the records, and coarse weights.",
        True,
    )


def test_a_defence_and_a_signal_work_on_a_log_and_its_agents_can_be_audited():
    tiny = {"step_limit": 10, "records": {"members": 8, "non_members": 8}, "agent": {"steps": 10, "hidden": [8]}}
    own = {"defense.kind": "others:Rounded", "parameters.Rounded.digits": 1, "signals": "my_signal:roughness"}
    vestige.run({"study": "offline", "shadows": 2, "rollouts": 2, "attacks": "calibrated", **tiny}, own, **QUIET)
    run = vestige.load_run("out")
    weights = run.agents["target 1"].weights["policy/_fc.weight"]
    assert (weights == weights.round(1)).all()
    assert run.signals["own_roughness"].nunique() == 3 * 16
    with pytest.raises(UserError, match="trust_pickle=True"):
        vestige.audit(run.agents["target 1"], out="audit", quiet=True)
    audit = vestige.audit(run.agents["target 1"], shadows=0, trust_pickle=True, out="audit", quiet=True)
    assert (audit["lists"]["members"], audit["lists"]["non_members"]) == (8, 8)


def test_a_stored_agent_with_a_users_network_opens_only_when_trusted():
    vestige.run("smoke", TINY | documented("my_network")[1], **QUIET)
    folder = Path("vestige-store", json.loads(Path("out/private/results.json").read_text())["stored"]["target 1"])
    with pytest.raises(UserError, match=r"my_network:Normalised.*--trust-pickle"):
        vestige.export(folder, out="policy.onnx")
    assert vestige.export(folder, out="policy.onnx", trust_pickle=True)["outputs"] == ["action", "probabilities"]


def test_a_run_loads_as_frames_that_give_its_auc_and_as_agents_that_know_their_members(smoke):
    from sklearn.metrics import roc_auc_score

    run = vestige.load_run(smoke / "run")
    assert roc_auc_score(run.labels["member"], run.scores["white-box"]) == pytest.approx(
        run.results["attacks"]["white-box"]["auc"]
    )
    assert run.signals.loc[run.labels.index, "member"].equals(run.labels["member"])
    assert (len(run.signals), "white_box.alignment" in run.signals) == (3 * 16, True)
    vestige.audit(run.agents["shadow 2"], **QUIET)
    audited = vestige.load_run("out").labels["member"].droplevel("agent")
    assert audited.to_dict() == run.signals.loc["shadow 2", "member"].to_dict()


def test_a_methods_parameter_is_swept_and_it_gets_the_originals_own_checkpoints(unlearned):
    settings = SEED | {"methods": "my_method:rewind", "controls": [], "sweep.method": "my_method:rewind"}
    shutil.copytree(unlearned / "store", "vestige-store")
    results = vestige.sweep("unlearning-smoke", settings | {"sweep.space.parameters.rewind.to": [0, 3]}, **QUIET)
    assert [trial["parameters"] for trial in results["trials"]] == [{"parameters.rewind.to": to} for to in (0, 3)]
    folders = json.loads(Path("out/private/results.json").read_text())["folders"].values()
    steps = [
        vestige.load_run(Path("out/private", one)).agents["my_method:rewind"].weights["critic_optim/0/step"]
        for one in folders
    ]
    assert sorted(np.ravel(steps)) == [1 + 10, 31 + 10]


def test_the_leaderboard_keeps_its_protocol():
    with pytest.raises(UserError, match="protocol fixes shadows"):
        vestige.dry_run("leaderboard", {"shadows": 2})
    assert len(vestige.dry_run("leaderboard", {"attacks": "my_attack:small_gradient"})) == 18


def test_a_reconstruction_is_drawn_only_in_the_private_report():
    settings = {"records.members": 1, "records.public": 8, "targets": 2, "shadows": 1, "reconstruction.generations": 1}
    results = vestige.run("reconstruction", TINY | {"recipe.attempts": 1} | settings, **QUIET)
    assert (results["agents"]["trained"], results["reconstruction"]["verdict"]) == (5, "inconclusive")
    assert ["from its control" in Path("out", page).read_text() for page in ("report.html", "private/report.html")] == [
        False,
        True,
    ]
