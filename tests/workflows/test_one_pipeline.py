"""The same attacks, unchanged, in every workflow. The user's own is the one that the manual shows."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import vestige
from cases import python_in
from offline_cases import as_table, logged, trained

ATTACKS = ["calibrated", "rmia", "my_attacks:hesitation"]
SEED = {"seed": 918273645}


@pytest.fixture(autouse=True)
def _beside_the_users_attack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "my_attacks", raising=False)
    Path("my_attacks.py").write_text(python_in("docs/your-own.md", "hesitation"))


def test_an_online_study(smoke):
    shutil.copytree(smoke / "store", "vestige-store")
    results = vestige.run("smoke", SEED | {"attacks": ATTACKS}, out="out", quiet=True)
    assert (results["kind"], list(results["attacks"]), results["agents"]["trained"]) == ("study", ATTACKS, 0)
    assert results["attacks"]["calibrated"]["auc"] > 0.5


def test_an_audit(cluster):
    for number in range(80):
        Path(f"{number}.plan").write_text(str(number))
    for name, numbers in ("members.txt", range(40)), ("others.txt", range(40, 80)):
        Path(name).write_text("\n".join(f"{number}.plan" for number in numbers))
    options = {"env": "audit_cases:from_file", "members": "members.txt", "non_members": "others.txt", "shadows": 4}
    results = vestige.audit(
        "audit_cases:sure_of_forty", train="audit_cases:sure_of", attacks=ATTACKS, out="out", quiet=True, **options
    )
    assert (results["kind"], [results["attacks"][name]["auc"] > 0.8 for name in ATTACKS]) == ("audit", [True] * 3)


def test_an_unlearning_study(unlearned):
    shutil.copytree(unlearned / "store", "vestige-store")
    settings = {"attacks": ATTACKS, "methods": "shrink-perturb", "controls": []}
    results = vestige.run("unlearning-smoke", SEED | settings, out="out", quiet=True)
    assert (results["kind"], list(results["methods"]), results["agents"]["trained"]) == (
        "unlearning",
        ["none", "retrain", "shrink-perturb"],
        0,
    )
    assert all(list(method["views"])[:3] == ATTACKS for method in results["methods"].values())
    before = json.loads((unlearned / "run/results.json").read_text())
    assert results["methods"]["shrink-perturb"]["auc"] == before["methods"]["shrink-perturb"]["auc"]


@pytest.mark.parametrize("held_out", [None, "held.csv"])
def test_verify(cluster, held_out):
    """The agent has learned its log by heart, and nothing was removed from it."""
    data = logged(60)
    settings = {
        "hidden": [64, 64],
        "batch_size": 128,
        "learning_rate": 0.01,
        "options": {"alpha": 0.1, "update_actor_interval": 1},
    }
    trained("td3+bc", 500, data, **settings)[0].save("agent.d3")
    as_table(data, owners=20).to_csv("log.csv")
    as_table(logged(20, seed=1), owners=20).to_csv("held.csv")
    request = {
        "original": "agent.d3",
        "dataset": "log.csv",
        "episodes": "100-119",
        "references": 10,
        "held_out": held_out,
    }
    results = vestige.verify("agent.d3", attacks=ATTACKS, out="out", quiet=True, **request)
    tests = results["audit"]["unlearned"]["views"]
    assert (results["kind"], results["verdict"]) == ("deletion", "still-detectable")
    assert [tests[name]["auc"] > 0.6 for name in ATTACKS] == [True] * 3
