"""A user's own attack. The test cluster's workers started elsewhere, so like remote ones they cannot import it."""

import shutil
import sys
import types

import pytest

import vestige
from cases import python_in
from vestige import UserError

HEAD = "from vestige_analysis import Scores, attack\n"


@pytest.fixture
def study(smoke, tmp_path, monkeypatch):
    shutil.copytree(smoke / "store", tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(name, **files):
        for module, text in files.items():
            (tmp_path / f"{module}.py").write_text(text)
        try:
            overrides = {"seed": 918273645, "attacks": ["return-only", name]}
            return vestige.run("smoke", overrides, out="run", store="store", quiet=True)["attacks"]
        finally:
            for module in "my_attacks", "my_helper":
                sys.modules.pop(module, None)

    return run


def test_the_manuals_attack_runs(study):
    found = study("my_attacks:hesitation", my_attacks=python_in("docs/your-own.md", "@attack"))["my_attacks:hesitation"]
    assert found["needs"] == "probabilities"
    assert found["description"]


def test_helpers_travel_along_and_an_edit_to_one_is_not_served_from_the_store(study):
    source = (
        HEAD + "import my_helper\n"
        "mine = attack(needs='returns')(lambda s, targets, r: Scores([my_helper.score(t) for t in targets]))"
    )
    up = study("my_attacks:mine", my_attacks=source, my_helper="def score(t): return t.returns.mean(1)")
    down = study("my_attacks:mine", my_helper="def score(t): return -t.returns.mean(1)")
    assert up["my_attacks:mine"]["auc"] == pytest.approx(1 - down["my_attacks:mine"]["auc"])
    assert up["my_attacks:mine"]["histogram"]["edges"][-1] > 0 > down["my_attacks:mine"]["histogram"]["edges"][0]


def test_an_attack_may_be_defined_in_a_notebook(study, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(python_in("docs/your-own.md", "@attack"), vars(notebook))
    assert study("__main__:hesitation")["__main__:hesitation"]["needs"] == "probabilities"


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("my_atacks:mine", "", "No module named 'my_atacks'"),
        ("my_attacks.py:mine", "", "should be module:object"),
        ("my_attacks:mine", "", "has no attribute 'mine'"),
        ("my_attacks:mine", "def mine(:", "SyntaxError"),
        ("my_attacks:mine", "def mine(): pass", "must say what it needs"),
        ("my_attacks:mine", HEAD + "attack(needs='everything')", "needs must be one of"),
        (
            "my_attacks:mine",
            HEAD + "mine = attack(needs='returns')(lambda *_: 1 / 0)",
            r"by zero \(my_attacks.py, line 2",
        ),
        ("my_attacks:mine", HEAD + "mine = attack(needs='returns')(lambda s, t, r: t[0].values)", 'needs="values"'),
    ],
)
def test_a_mistake_in_a_users_attack_is_one_line(study, name, source, message):
    with pytest.raises(UserError, match=message) as error:
        study(name, my_attacks=source)
    assert "\n" not in str(error.value)
