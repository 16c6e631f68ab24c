"""A user's attack, signal and defence, and the attack on weights, in every command on maps and on logs."""

import json
import sys
from pathlib import Path

import d3rlpy
import numpy as np
import pytest
from safetensors.numpy import load_file

import vestige
from offline_cases import as_table, logged, trained, weights

pytestmark = pytest.mark.usefixtures("cluster")

PARTS = '''
import numpy as np
import vestige
from vestige_analysis import Scores, attack


@attack(needs="probabilities")
def hesitation(shadows, targets, rng):
    """The user's signal."""
    return Scores(np.array([target.policy["own_first_choice"] for target in targets]))


@vestige.signal(needs="probabilities")
def first_choice(agent, episodes):
    return agent(episodes[0].observations[:1])["probabilities"][0, 0]


class Coarse(vestige.Defence):
    def weights(self, weights, rng):
        return {name: (array * 8).round() / 8 for name, array in weights.items()}
'''
ATTACKS = ["parts:hesitation", "white-box"]
PARTS_OF_AN_AUDIT = {"attacks": ATTACKS, "signals": ["parts:first_choice"], "quiet": True}
TASK = "MiniGrid-MultiRoom-N2-S4-v0"
RECIPE = {"width": 8, "envs": 8, "frames_per_round": 128, "minibatch": 64, "max_frames": 256}
ONLINE = {"step_limit": 10, "records": {"members": 12, "non_members": 12, "public": 1}, "recipe": RECIPE}
OFFLINE = {
    "step_limit": 6,
    "agent": {"steps": 5, "hidden": [4]},
    "records": {"members": 6, "non_members": 6, "canaries": 0},
}


@pytest.fixture(autouse=True)
def _beside_the_users_parts(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "parts", raising=False)
    Path("parts.py").write_text(PARTS)


class Maps:
    preset, settings = "smoke", ONLINE

    def __init__(self):
        vestige.run("smoke", ONLINE | {"shadows": 2, "attacks": "return-only"}, out="study", quiet=True)
        private = json.loads(Path("study/private/results.json").read_text())
        seeds = [record["seed"] for record in private["records"] if record["member"][0]]
        self.agent = f"vestige-store/{private['stored']['target 1']}"
        self.records = {"env": TASK, "members": seeds}
        self.audited = self.records | {"non_members": range(12), "shadows": 2, "rollouts": 2}
        self.protected = self.audited | {"settings": {"recipe": RECIPE}}
        self.request = self.records | {"seeds": seeds[:3]}

    @staticmethod
    def weights(agent):
        return np.hstack([array.ravel() for array in load_file(Path(agent, "arrays.safetensors")).values()])


class Log:
    preset, settings = "offline-defense", OFFLINE

    def __init__(self):
        agent, episodes = trained("iql", data=logged(24))
        agent.save("agent.d3")
        held_out = as_table(logged(24, seed=1), 8)
        self.agent, self.records = "agent.d3", {"dataset": as_table(episodes, 8)}
        self.audited = self.records | {
            "held_out": held_out.assign(owner=held_out.owner + "b"),
            "shadows": 2,
            "gamma": 0.5,
        }
        self.protected, self.request = self.audited, self.records | {"owners": ["person 1", "person 2"]}

    @staticmethod
    def weights(agent):
        return weights(d3rlpy.load_learnable(str(agent)), "policy").numpy()


def is_coarse(array):
    return np.array_equal(array * 8, (array * 8).round()) and array.any()


def study(kind):
    settings = kind.settings | {"targets": 1, "shadows": 2, "rollouts": 2, "defense.kind": "parts:Coarse"}
    settings |= {key: PARTS_OF_AN_AUDIT[key] for key in ("attacks", "signals")}
    results = vestige.run(kind.preset, settings, out="out", quiet=True)
    arrays = vestige.load_run("out").agents["target 1"].weights
    assert is_coarse(
        np.hstack(
            [own.ravel() for name, own in arrays.items() if name.partition("/")[0] == "imitator" or "actor" in name]
        )
    )
    return results["attacks"]


def audit(kind):
    user = kind()
    return vestige.audit(user.agent, out="out", **user.audited, **PARTS_OF_AN_AUDIT)["attacks"]


def protected(user):
    results = vestige.protect(user.agent, out="protected", method="parts:Coarse", **user.protected, **PARTS_OF_AN_AUDIT)
    assert is_coarse(user.weights(Path("protected", results["outputs"]["agent"])))
    return results


def protect(kind):
    results = protected(kind())
    assert {*ATTACKS} <= results["before"]["attacks"].keys()
    return results["after"]["attacks"]


def forget(kind):
    """Only retraining keeps a defence, and an exact method runs no attack. So there are two requests."""
    protected(user := kind())
    results = vestige.forget("protected", out="kept", quiet=True, **user.request)
    assert is_coarse(user.weights(Path("kept", results["outputs"]["agent"])))
    relearned = vestige.forget(
        user.agent, out="out", method="relearn", references=3, **user.request, **PARTS_OF_AN_AUDIT
    )
    return relearned["audit"]["unlearned"]["views"]


def verify(kind):
    """Nothing was removed from it, and its references train with its defence."""
    protected(user := kind())
    results = vestige.verify(
        "protected", original="protected", out="out", references=3, **user.request, **PARTS_OF_AN_AUDIT
    )
    assert results["verdict"] in ("still-detectable", "inconclusive")
    return results["audit"]["unlearned"]["views"]


@pytest.mark.parametrize("kind", [Maps, Log])
@pytest.mark.parametrize("command", [study, audit, protect, forget, verify])
def test_every_part_runs(command, kind):
    """The user's attack reads the user's signal, so it cannot run without it."""
    tests = command(kind)
    assert all(0 <= tests[name]["auc"] <= 1 for name in ATTACKS)
