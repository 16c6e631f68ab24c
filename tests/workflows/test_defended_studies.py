"""How a config meets its defence, and whole studies with a twin."""

import json
import re
import shutil

import pytest

import vestige
from cases import SHORT_ROUNDS, planned
from vestige import UserError
from vestige.workflows.study.results import loss

MAP = {"defense.kind": "dp-sgd", "defense.unit": "map"}
CONFLICTS = [
    ({"defense.kind": "critic-noise"}, {"recipe.bounded_critic": False}, "the modulo"),
    (
        {"defense.kind": "critic-noise"},
        {"defense.sigma": 1},
        "defense.sigma has no effect on defense.kind=critic-noise",
    ),
    ({"defense.kind": "none"}, {"defense.r": 0.3}, "defense.r has no effect on defense.kind=none"),
    ({"defense.kind": "dp-sgd"}, {"defense.repeatable": True}, "dp-sgd with unit transition"),
    ({"defense.kind": "dp-lsl"}, {"recipe.min_frames": 4096}, "hide the cost"),
    (MAP | {"defense.epsilon": 3}, {"defense.sigma": 1}, "only one may be set"),
    (MAP, {"recipe.standardise_advantages": True}, "move all the others"),
    (MAP, {"recipe.attempts": 2}, "choosing a seed"),
    (MAP, {"recipe.min_frames": 0}, "stopping at a return reads the members"),
]


@pytest.mark.parametrize(("defense", "conflict", "reason"), CONFLICTS)
def test_a_users_conflict_is_refused_and_a_presets_gives_way(defense, conflict, reason):
    with pytest.raises(UserError, match=re.escape(reason)):
        planned(defense | conflict)
    notices = []
    assert planned(defense, preset=conflict, notify=notices.append).config == planned(defense).config
    assert reason in " ".join(notices)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (MAP | {"defense.sigma": 0}, "guarantees nothing"),
        (MAP | {"defense.delta": 0.1}, "must be under 1/40"),
        ({"defense.kind": "dp-sgd", "defense.epsilon": 0.001}, "a bound as low as"),
        (MAP | {"defense.steps_per_map": 9999, "recipe.max_frames": 8192}, "less than one round"),
        ({"defense.kind": "critic-noise", "task": "CartPole-v1"}, "needs returns from 0 to 1"),
        ({"defense.kind": "distill", "defense.public_records": 999}, "defense.public_records"),
        ({"defense.kind": "critic-noise", "defense.r": 30}, "less than or equal to 1"),
    ],
)
def test_what_cannot_work_is_refused_before_training(settings, reason):
    with pytest.raises(UserError, match=re.escape(reason)):
        planned(settings)


@pytest.mark.parametrize(
    "defense", [MAP, {"defense.kind": "dp-sgd", "defense.epsilon": 2}, {"defense.kind": "distill"}]
)
def test_the_stored_config_of_a_defended_study_is_accepted_as_it_is(defense):
    config = planned(defense).config
    assert planned(config.model_dump()).config == config


def test_a_verdict_never_rests_on_the_attack_that_the_defence_was_made_for():
    attacks = planned({"defense.kind": "critic-noise", "attacks": "critic-lr"}).attacks
    assert {"critic-lr", "repeat-query", "calibrated", "calibrated-policy"} <= {one.name for one in attacks}


def test_the_loss_is_the_papers_also_for_negative_returns():
    assert loss([0.8], [0.6]) == {"mean": pytest.approx(0.25), "interval": None}
    assert loss([-100, -100], [-110, -130])["mean"] == pytest.approx(0.2)
    assert loss([1, 1, 1], [0.8, 0.9, 1])["interval"] == pytest.approx([0.1 - 0.2484, 0.1 + 0.2484], abs=1e-4)
    assert loss([0], [0])["mean"] is None


def test_actor_only_reuses_the_undefended_agents_and_runs_no_attack_on_a_critic(smoke, tmp_path):
    shutil.copytree(smoke / "store", tmp_path / "store")
    settings = {"seed": 918273645, "defense.kind": "actor-only"}
    assert len(vestige.dry_run("smoke", settings, store=tmp_path / "store")) == 3
    results = vestige.run("smoke", settings, out=tmp_path, store=tmp_path / "store", quiet=True)
    assert results["agents"] == {"trained": 0, "cached": 3}
    assert results["twin"]["attacks"] == json.loads((smoke / "run/results.json").read_text())["attacks"]
    assert {attack["needs"] for attack in results["attacks"].values()} == {"returns", "actions", "probabilities"}
    assert list(results["release"]) == ["policy", "behaviour"]
    assert results["defense"]["performance_loss"]["mean"] == 0
    assert "no critic" in (tmp_path / "report.html").read_text()


def test_a_defence_that_stops_learning_earns_no_clean_verdict(cluster, tmp_path):
    settings = MAP | {"defense.epsilon": 0.5, "shadows": 1, "attacks": "pan"}
    results = vestige.run("smoke", settings, out=tmp_path, store=tmp_path / "store", quiet=True)
    assert results["agents"] == {"trained": 4, "cached": 0}
    assert results["defense"]["stops_learning"]
    assert results["verdict"] != "no-leak-detected"  # the noise is secret and new each time, so a false alarm can occur
    assert results["training"]["frames"][0] == pytest.approx(results["twin"]["training"]["frames"][0], abs=4096)
    assert results["epsilon_lower_bound"]["epsilon"] <= results["privacy"]["epsilon"] <= 0.5
    page = (tmp_path / "report.html").read_text()
    assert "stops the agent from learning" in page
    assert "ε ≤ 0.50" in page


def test_asking_again_gives_the_attack_other_values_than_asking_once(cluster, tmp_path):
    settings = {
        "defense.kind": "critic-noise",
        "shadows": 1,
        "attacks": "pan",
        "recipe": SHORT_ROUNDS | {"max_frames": 512},
    }
    results = vestige.run("smoke", settings, out=tmp_path, store=tmp_path / "store", quiet=True)
    for arm, alike in (results, False), (results["twin"], True):
        assert (arm["attacks"]["repeat-query"]["histogram"] == arm["attacks"]["calibrated"]["histogram"]) == alike
    assert not results["defense"]["stops_learning"]  # the twin had too few frames as well
