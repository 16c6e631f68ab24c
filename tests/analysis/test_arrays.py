"""`vestige_analysis` by itself, on arrays from another pipeline."""

import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest

import vestige
from cases import python_in
from vestige_analysis import UserError, analyse, calibrate
from vestige_analysis.attacks.likelihood import Moments

MEMBER = np.arange(60) % 2 == 0
SCORES = np.random.default_rng(0).normal(2 * MEMBER)


def test_the_manuals_example_runs_without_the_platform(tmp_path):
    np.savez(tmp_path / "scores.npz", loss=-SCORES, member=MEMBER)
    then = "import sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", python_in("docs/your-own.md", "analyse(") + then],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith("leaks"), done.stderr
    assert not set(done.stdout.split()) & {"vestige", "ray", "torch", "gymnasium", "numba"}
    page = (tmp_path / "runs/mine/report.html").read_text()
    assert vestige.report(tmp_path / "runs/mine")["attacks"]["loss"]["auc"] > 0.85
    assert (tmp_path / "runs/mine/report.html").read_text() == page


def test_ids_stay_private_and_stay_text(tmp_path):
    ids = [f"=HYPERLINK({number})<b>" for number in range(60)]
    results = analyse({"+mine": SCORES.tolist()}, MEMBER.astype(int).tolist(), ids=ids, out=tmp_path)
    assert json.loads((tmp_path / "results.json").read_text()) == results
    assert "HYPERLINK" not in (tmp_path / "results.json").read_text() + (tmp_path / "report.html").read_text()
    assert ")&lt;b&gt;" in (tmp_path / "private/report.html").read_text()
    rows = list(csv.DictReader((tmp_path / "private/exposure.csv").read_text().splitlines()))
    assert sorted(row["id"] for row in rows) == sorted(f"'{name}" for name in ids)
    for row in rows:
        expected = str((SCORES[~MEMBER] < float(row["'+mine"])).mean()) if row["member"] == "1" else ""
        assert row["exposure"] == expected


def test_an_owners_records_count_once():
    copies = np.repeat(np.arange(60), 8)
    by_owner = analyse(SCORES[copies], MEMBER[copies], owners=copies)
    assert by_owner["sample"]["members"] == 30
    assert by_owner["attacks"]["attack"]["auc_interval"] == analyse(SCORES, MEMBER)["attacks"]["attack"]["auc_interval"]


def test_sets_that_differ_without_the_agent_leave_no_verdict():
    alike = np.random.default_rng(1).normal(size=(60, 3))
    assert analyse(SCORES, MEMBER, features=alike)["verdict"] == "leaks"
    results = analyse(SCORES, MEMBER, features=alike + 2 * MEMBER[:, None])
    assert results["verdict"] == "inconclusive"
    assert "without the agent" in results["reason"]


def test_a_score_that_points_the_wrong_way_is_named():
    assert "turned around" in analyse(-SCORES, MEMBER)["reason"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores": SCORES[1:]}, "have the shape (1, 59), and member (1, 60)"),
        ({"scores": {"mine": np.where(np.arange(60) == 7, np.nan, SCORES)}}, "nan at [7]"),
        ({"scores": ["high"] * 60}, "must be an array of numbers"),
        ({"scores": {}}, "from 1 to"),
        ({"member": 2 * MEMBER - 1}, "only true and false"),
        ({"member": np.ones(60)}, "at least 2 members and 2 non-members"),
        ({"ids": ["a"] * 60}, "holds 'a' 60 times"),
        ({"owners": np.arange(60) // 2}, "has both members and non-members"),
        ({"features": np.ones((3, 60))}, "3 rows for 60 records"),
        ({"tolerated_auc": 60}, "between 0.5 and 1"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(changes, message, tmp_path):
    with pytest.raises(UserError, match=re.escape(message)):
        analyse(**{"scores": SCORES, "member": MEMBER} | changes, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def hard_and_easy_records(shadows_see=0.5):
    """Records differ far more than membership moves them. One signal is noise, and one points down."""
    rng = np.random.default_rng(2)
    member = rng.random((18, 300)) < np.r_[0.5, 0.5, [shadows_see] * 16][:, None]
    signals = rng.normal(0, 6, (300, 3)) + rng.normal(member[..., None] * [2, 0, -1])
    return signals[:2], signals[2:], member[2:], member[:2]


@pytest.mark.parametrize("out_only", [False, True])
def test_calibration_finds_what_differences_between_records_hide(out_only):
    targets, shadows, known, member = hard_and_easy_records()
    attacks = analyse(
        {"raw": targets[..., 0], "calibrated": calibrate(targets, shadows, known, out_only=out_only)}, member
    )
    assert attacks["attacks"]["raw"]["auc"] < 0.65
    assert attacks["attacks"]["calibrated"]["auc"] > 0.9  # 0.94 is the most that can be had
    assert attacks["attacks"]["calibrated"]["accuracy"] > 0.8


def test_shadows_that_saw_no_record_serve_the_out_only_form_alone():
    targets, shadows, known, member = hard_and_easy_records(shadows_see=0)
    scores = calibrate(targets[0, :, 0], shadows[..., 0], known, out_only=True)
    assert analyse(scores, member[0])["attacks"]["attack"]["auc"] > 0.85
    with pytest.raises(UserError, match="out_only=True"):
        calibrate(targets, shadows, known)
    with pytest.raises(UserError, match="targets has the shape"):
        calibrate(targets[:, 1:], shadows, known, out_only=True)


def test_leaving_a_shadow_out_by_subtraction_equals_starting_again():
    _, shadows, known, _ = hard_and_easy_records()
    fast, slow = Moments.of(shadows, known) - Moments.of(shadows[:1], known[:1]), Moments.of(shadows[1:], known[1:])
    np.testing.assert_allclose(fast.variance, slow.variance)
    np.testing.assert_allclose(fast.mean[0], shadows[1:, 0][known[1:, 0]].mean(0))
