"""Whole studies through `vestige.run`, on real Ray actors."""

import json
import shutil

import numpy as np
import pytest

import vestige
from cases import SHORT_ROUNDS
from vestige import UserError
from vestige.workflows.study.results import shadow_match

pytestmark = pytest.mark.usefixtures("cluster")
SEED = 918273645


def read(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)  # strict JSON has no NaN


def run(folder, store=None, **overrides):
    return vestige.run(
        "smoke", {"seed": SEED} | overrides, out=folder / "run", store=store or folder / "store", quiet=True
    )


def without_counts(results):
    return results | {"agents": None}


def test_results_hold_the_documented_keys(smoke):
    results = read(smoke / "run/results.json")
    assert results["format"] == 1
    assert results["agents"] == {"trained": 3, "cached": 0}
    assert results["simulator"] == "compiled"
    assert results["utility"]["member_return"] > 0.7
    assert {"ray", "torch", "vestige"} <= set(results["versions"])
    assert {"critic-lr", "critic-dnn", "return-only"} <= set(results["attacks"])
    for attack in results["attacks"].values():
        for figure in "auc", "accuracy":
            low, high = attack[f"{figure}_interval"]
            assert 0 <= low <= attack[figure] <= high <= 1


def test_the_same_study_again_trains_nothing(smoke, tmp_path):
    assert all(agent.stored for agent in vestige.dry_run("smoke", {"seed": SEED}, store=smoke / "store"))
    again = run(tmp_path, smoke / "store")
    assert again["agents"] == {"trained": 0, "cached": 3}
    assert without_counts(again) == without_counts(read(smoke / "run/results.json"))


def test_the_private_config_repeats_the_study(smoke, tmp_path):
    again = vestige.run(smoke / "run/private/config.json", out=tmp_path, store=smoke / "store", quiet=True)
    assert without_counts(again) == without_counts(read(smoke / "run/results.json"))


def test_one_worker_gives_what_two_gave(smoke, tmp_path):
    assert run(tmp_path, workers=1) == read(smoke / "run/results.json")


def test_another_shadow_and_a_damaged_agent_are_all_that_is_trained(smoke, tmp_path):
    shutil.copytree(smoke, tmp_path, dirs_exist_ok=True)
    next(tmp_path.glob("store/agents/*/arrays.safetensors")).write_bytes(b"damaged")
    assert run(tmp_path, shadows=3)["agents"] == {"trained": 2, "cached": 2}
    assert read(tmp_path / "run/private/earlier-1/results.json") == read(smoke / "run/results.json")
    assert read(tmp_path / "run/private/earlier-1/private/config.json")["shadows"] == 2
    run(tmp_path, shadows=3)
    assert not (tmp_path / "run/private/earlier-2").exists()


def test_agents_that_fail_are_replaced_counted_and_leave_no_verdict(tmp_path):
    recipe = SHORT_ROUNDS | {"max_frames": 512, "attempts": 2}
    results = run(tmp_path, shadows=1, recipe=recipe)
    assert results["agents"]["trained"] == 4
    assert (results["training"]["replaced"], results["training"]["never_learned"]) == (2, 2)
    assert results["verdict"] == "inconclusive"
    assert "Target 1 and shadow 1 never learned" in results["reason"]
    assert run(tmp_path, shadows=1, recipe=recipe)["agents"] == {"trained": 0, "cached": 4}
    planned = vestige.dry_run(
        "smoke", {"seed": SEED, "shadows": 1, "recipe": recipe | {"attempts": 3}}, store=tmp_path / "store"
    )
    assert [agent.name for agent in planned if not agent.stored] == ["target 1, attempt 3", "shadow 1, attempt 3"]


@pytest.mark.parametrize("task", ["Pendulum-v1", "MiniGrid-Unlock-v0"])
def test_other_environments_run_through_the_same_study(task, tmp_path):
    results = run(tmp_path, task=task, step_limit=10, shadows=1, recipe=SHORT_ROUNDS | {"max_frames": 512})
    assert results["simulator"] == "gymnasium"
    assert results["verdict"] == "inconclusive"
    assert ("Set recipe.target_return" in results["reason"]) == (task == "Pendulum-v1")
    assert results["sample"].items() >= {"targets": 1, "members": 8, "non_members": 8}.items()


def test_nothing_outside_private_names_a_record_or_the_seed(smoke):
    private = read(smoke / "run/private/results.json")
    secrets = [str(SEED), *(str(record[field])[:10] for record in private["records"] for field in ("id", "seed"))]
    assert sorted(path.name for path in (smoke / "run").iterdir()) == ["private", "report.html", "results.json"]
    for name in "results.json", "report.html":
        text = (smoke / "run" / name).read_text()
        assert [secret for secret in secrets if secret in text] == []
        assert "image/png" not in text
    assert str(SEED) in (smoke / "run/private/report.html").read_text()
    assert read(smoke / "run/results.json")["example"]["agent"] == "shadow 1"
    for path in smoke / "run/private", *(smoke / "run/private").iterdir(), smoke / "store":
        assert path.stat().st_mode & 0o077 == 0


def test_the_most_exposed_maps_are_members_in_order_of_score(smoke):
    private = read(smoke / "run/private/results.json")
    members = [record for record in private["records"] if record["member"][0]]
    scores = [record["scores"][private["strongest"]][0] for record in members]
    assert scores == sorted(scores, reverse=True)
    assert list(private["pictures"]) == [record["id"] for record in members]


def test_another_attack_reuses_every_agent_probe_and_attack(smoke, tmp_path):
    shutil.copytree(smoke / "store", tmp_path / "store", ignore=shutil.ignore_patterns("attacks"))
    first = run(tmp_path, attacks="pan")
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("store/*/*/manifest.json")}
    second = run(tmp_path, attacks="rmia, pan")
    now = {path: path.stat().st_mtime_ns for path in tmp_path.glob("store/*/*/manifest.json")}
    assert [path.parts[-3] for path in now if now[path] != written.get(path)] == ["attacks"]
    assert second["attacks"]["pan"]["auc"] == first["attacks"]["pan"]["auc"]


def test_targets_share_shadows_and_coins_give_a_bound_on_epsilon(smoke, tmp_path):
    assert read(smoke / "run/results.json")["epsilon_lower_bound"] is None
    shutil.copytree(smoke / "store", tmp_path / "store")
    results = run(tmp_path, targets=2, attacks="calibrated", records={"membership": "coin"})
    assert results["agents"] == {"trained": 2, "cached": 2}
    assert results["attacks"]["calibrated"]["auc_spread"] >= 0
    assert results["epsilon_lower_bound"]["guesses"] in (4, 16, 32)


@pytest.mark.parametrize("name", ["results.json", "report.html"])
def test_someone_elses_file_is_never_overwritten(name, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text("{}")
    with pytest.raises(UserError, match=name):
        run(tmp_path)
    assert (tmp_path / "run" / name).read_text() == "{}"


def test_a_gpu_that_the_cluster_lacks_is_an_error_not_a_hang(tmp_path):
    import ray

    if ray.cluster_resources().get("GPU"):
        assert run(tmp_path, device="gpu:0.5")["utility"]["member_return"] > 0.7
    else:
        with pytest.raises(UserError, match="Ray sees none"):
            run(tmp_path, device="gpu:0.5")


def test_shadows_match_within_five_percent_of_the_targets_return():
    assert shadow_match(np.array([-100.0]), np.array([-96.0, -110])) == {
        "target_return": -100,
        "shadow_return": -103,
        "matched": True,
        "shadows_within": 1,
    }
    assert not shadow_match(np.array([0.8]), np.array([0.75]))["matched"]
