"""Sweeps under real Ray Tune, and comparisons of runs."""

import csv
import json
import re
import shutil
import signal
import subprocess
from itertools import combinations

import pytest

import vestige
from cases import SHORT_ROUNDS
from processes import SEED, VESTIGE, call, findings, is_alive, running, wait_until, without_ray
from vestige import UserError
from vestige.workflows import contracts
from vestige.workflows.studies import Layers
from vestige.workflows.sweep.space import Space
from vestige_analysis.reports import sweep_figures, table_files
from vestige_analysis.verdicts import sweep

TINY = SEED | {"shadows": 1, "attacks": "return-only", "recipe": SHORT_ROUNDS | {"max_frames": 512}}


def swept(folder, settings, preset="smoke"):
    return vestige.sweep(preset, settings, out=folder / "run", store=folder / "store", quiet=True)


def trials_of(**settings):
    return Space.of(Layers.read("smoke", {"sweep": settings})).trials()


@pytest.mark.long
def test_trials_at_one_time_train_an_agent_once_a_failed_one_is_reported_and_widening_adds_only_the_new(
    cluster, tmp_path
):
    results = swept(tmp_path, TINY | {"sweep": {"space": {"rollouts": [2, 3, 0]}, "concurrent": 3}})
    assert results["agents"] == {"trained": 2, "cached": 2}
    assert [trial["parameters"] for trial in results["trials"]] == [{"rollouts": n} for n in (2, 3, 0)]
    assert [bool(trial["error"]) for trial in results["trials"]] == [False, False, True]
    assert {"verdict", "attacks", "utility"} <= results["trials"][0].keys()
    assert "rollouts: should be greater" in (tmp_path / "run/report.html").read_text()
    rows = list(csv.DictReader((tmp_path / "run/trials.csv").open()))
    assert float(rows[1]["auc"]) == results["trials"][1]["attacks"]["return-only"]["auc"]
    assert len(list(tmp_path.glob("run/private/tune/trials/*/error.txt"))) == 1  # Tune saw it fail
    for name in "results.json", "report.html", "trials.csv":
        assert str(SEED["seed"]) not in (tmp_path / "run" / name).read_text()

    wider = TINY | {"sweep.space": {"rollouts": [2, 3], "shadows": [1, 2]}}
    assert [agent.stored for agent in vestige.dry_run("smoke", wider, store=tmp_path / "store")] == [True, True, False]
    assert swept(tmp_path, wider)["agents"]["trained"] == 1


@pytest.mark.long
def test_an_interrupted_sweep_resumes_on_one_cpu(tmp_path):
    settings = TINY | {"workers": 1, "records.public": 4, "sweep.space.recipe.gamma": [0.9, 0.99]}
    (tmp_path / "sweep.yaml").write_text(json.dumps(settings | {"records.members": 4, "records.non_members": 4}))
    arguments = ["sweep", "sweep.yaml", "--set", "recipe.attempts=1"]
    with running([*VESTIGE, *arguments], cwd=tmp_path, env=without_ray(), stderr=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: len(list(tmp_path.glob("vestige-store/agents/*/manifest.json"))) > 1)
        family = driver.children(recursive=True)
        driver.send_signal(signal.SIGINT)
        said = driver.communicate(timeout=120)[1]
    assert (driver.returncode, "Traceback" in said) == (130, False), said
    wait_until(lambda: not any(map(is_alive, family)))
    resumed = call(*arguments, cwd=tmp_path, env=without_ray())
    assert resumed.stdout.startswith("Agents: "), resumed.stdout + resumed.stderr
    counts = json.loads((tmp_path / "runs/sweep/results.json").read_text())["agents"]
    assert (counts["cached"] >= 1, counts["cached"] + counts["trained"]) == (True, 4)


@pytest.mark.long
def test_the_step_split_is_swept_and_the_best_is_confirmed_on_a_fresh_seed(unlearned, tmp_path):
    shutil.copytree(unlearned / "store", tmp_path / "store")
    settings = {"space": {"unlearning.forgetting_share": [0.8, 1.0]}, "tolerated_loss": 1, "confirmations": 1}
    results = swept(tmp_path, SEED | {"sweep": settings, "methods": "trajdeleter", "controls": []}, "unlearning-smoke")
    assert [trial["agents"]["trained"] for trial in results["trials"] + results["confirmations"]] == [0, 1, 10]
    assert results["trials"][0]["methods"]["trajdeleter"] == findings(unlearned / "run")["methods"]["trajdeleter"]
    assert results["best"]["status"] == "confirmed"
    vestige.report(tmp_path / "run")
    assert (tmp_path / "run/export/frontier.pdf").read_bytes().startswith(b"%PDF")
    assert "unlearning.forgetting\\_share" in (tmp_path / "run/export/settings.tex").read_text()


def test_random_spaces_repeat_and_more_samples_begin_with_the_same():
    space = {"recipe": {"learning_rate": {"loguniform": ["1e-4", "1e-2"]}}, "shadows": [1, 2]}
    few, more = (trials_of(space=space, samples=samples, repetitions=2) for samples in (2, 3))
    assert (len(few), more[:8]) == (8, few)
    rates = {trial["recipe.learning_rate"] for trial in more}
    assert (len(rates), min(rates) >= 1e-4, max(rates) <= 1e-2) == (3, True, True)
    assert {one["shadows"] for one in trials_of(space={"shadows": {"randint": [1, 2]}}, samples=30)} == {1, 2}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": {}}, "names no key"),
        ({"space": {"shadows": 3}}, "should be a list"),
        ({"space": {"shadow": [1, 2]}}, "did you mean shadows?"),
        ({"space": {"workers": [1, 2]}}, "cannot vary"),
        ({"space": {"recipe.gamma": {"uniform": [1, 0]}}}, "low < high"),
        ({"space": {"shadows": [*range(1, 102)], "rollouts": [*range(1, 101)]}}, "over the limit"),
    ],
)
def test_a_mistake_in_the_space_is_named_before_any_work(settings, message, tmp_path):
    with pytest.raises(UserError, match=re.escape(message)):
        swept(tmp_path, {"sweep": settings})
    assert not any(tmp_path.iterdir())


def test_the_best_setting_has_the_lowest_auc_among_those_that_keep_the_return():
    def setting(r, auc, loss, learned=True):
        return {"parameters": {"r": r}, "auc": {"mean": auc, "interval": [auc - 0.2, auc]}, "verdicts": []} | {
            "loss": {"mean": loss},
            "learned": learned,
            "complete": True,
        }

    summary = {
        "settings": [setting(1, 0.9, 0.02), setting(2, 0.7, 0.09), setting(3, 0.5, 0.4), setting(4, 0.5, 0, False)]
    }
    assert [sweep.choose(summary, loss)["parameters"] for loss in (0.05, 0.1, 0.5)] == [{"r": 1}, {"r": 2}, {"r": 3}]
    assert sweep.choose(summary, 0.01)["status"] == "none-qualifies"


def test_a_best_setting_that_leaks_is_never_called_confirmed(smoke):
    trial = findings(smoke / "run") | {"parameters": {"r": 1}, "error": None, "verdict": "leaks"}
    trial["training"]["competent"] = True
    for attack in trial["attacks"].values():
        attack |= {"auc": 1.0, "auc_interval": [0.9, 1.0]}
    summary = sweep.summarise([trial], "")
    best = sweep.confirm(sweep.choose(summary, 0.1), [trial], summary)
    assert best["status"] == "leaks"
    assert (
        sweep.conclusion(summary | {"best": best})
        == "No setting protects the agent: the best, r=1, still has an AUC of 1.00"
    )


def test_settings_at_one_point_of_the_frontier_keep_legible_names():
    same = {"mean": 0.7, "interval": [0.6, 0.8]}
    settings = [{"parameters": {"r": r}, "return": same, "auc": same} for r in (0.1, 0.2, 0.3)]
    (axes,) = sweep_figures.frontier({"settings": settings, "best": None}).axes
    boxes = [text.get_window_extent() for text in axes.texts if text.get_text()]
    assert [one.overlaps(other) for one, other in combinations(boxes, 2)] == [False] * 3


def test_a_winner_that_loses_too_much_on_fresh_seeds_is_refuted(unlearned):
    trial = findings(unlearned / "run") | {"parameters": {}, "error": None}
    trial["methods"]["retrain"]["return"], trial["methods"]["trajdeleter"]["return"] = 100, 80
    summary = sweep.summarise([trial], "trajdeleter")
    found = [
        sweep.confirm({"tolerated_loss": loss, "status": "unconfirmed"}, [trial], summary)["status"]
        for loss in (0.1, 0.25)
    ]
    assert found == ["refuted", "confirmed"]


def test_runs_on_the_same_records_are_compared_in_pairs(smoke, tmp_path):
    for name in "same", "public":
        shutil.copytree(smoke / "run", tmp_path / name)
    shutil.rmtree(tmp_path / "public/private")
    rows = vestige.compare([smoke / "run", tmp_path / "same", tmp_path / "public"], out=tmp_path / "out")["differences"]
    paired, unpaired = (row for row in rows if row["measure"] == "AUC of critic-lr")
    assert (paired["paired"], paired["interval"]) == (True, [0, 0])
    assert (unpaired["paired"], unpaired["interval"][0] < -0.1) == (False, True)
    assert {path.suffix for path in (tmp_path / "out/export").iterdir()} == {".csv", ".tex", ".md", ".pdf"}


def test_users_text_stays_text_in_the_exports():
    rows = [{"name": "=1+1 & 50%_\\input{x}", "auc": -0.5}]
    assert table_files.as_csv(rows).splitlines()[1] == "'=1+1 & 50%_\\input{x},-0.5"
    assert r"=1+1 \& 50\%\_\textbackslash{}input\{x\} & $-$0.5" in table_files.as_latex(rows)


def test_optuna_proposes_settings_and_asha_stops_some_before_their_last_repetition(cluster, tmp_path, blank_figures):
    space = {"tolerated_auc": {"uniform": [0.55, 0.9]}, "attacks": [["return-only"], ["pan"], ["critic-lr"]]}
    search = {
        "space": space,
        "searcher": "optuna",
        "scheduler": "asha",
        "samples": 5,
        "repetitions": 3,
        "concurrent": 1,
    }
    settings = contracts.TINY | {"recipe.attempts": 1, "sweep": search}
    results = vestige.sweep("smoke", settings, out=tmp_path / "run", store=tmp_path / "store", quiet=True)
    counts = [setting["repetitions"] for setting in results["settings"]]
    assert (len(counts), max(counts), sum(counts)) == (5, 3, len(results["trials"]))
    assert min(counts) < 3
    assert [one["complete"] for one in results["settings"]] == [count == 3 for count in counts]
    assert {one["repetitions"] for one in results["settings"] if one["on_front"]} == {3}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_table_of_many_runs_compiles_alone_and_inside_a_paper(smoke, tmp_path):
    folders = [shutil.copytree(smoke / "run", tmp_path / name) for name in ("[a]_50%&ε", "*é中{")]
    vestige.compare(folders, out=tmp_path / "both")
    export = tmp_path / "both/export"
    (export / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{summary}x\end{document}"
    )
    for name in "defences_by_attacks", "differences", "paper":
        subprocess.run(["pdflatex", "-halt-on-error", name], cwd=export, stdin=subprocess.DEVNULL, check=True)
    head, _, *rows = (export / "defences_by_attacks.md").read_text().splitlines()
    assert (head.startswith("| defence | run | white-box |"), len(rows)) == (True, 2)
    assert (export / "auc_matrix.pdf").read_bytes().startswith(b"%PDF")
