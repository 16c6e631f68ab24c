"""The first and the last tutorial. test_one_person.py runs the one on deletion."""

import json
from pathlib import Path

import nbformat
import pytest
from manual import tutorials
from typer.testing import CliRunner

from cases import commands_in, python_in
from vestige.cli import app

SMALL = """
from vestige.workflows import leaderboard
leaderboard.METHODS = "unlearning-smoke"
"""


@pytest.mark.long
def test_the_agent_leaks_and_its_replacement_is_proved_and_documented(cluster, blank_figures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_in("docs/tutorials/audit.md", "BCConfig"), {})
    steps = [CliRunner().invoke(app, words, catch_exceptions=False) for words in commands_in("docs/tutorials/audit.md")]
    assert [step.exit_code for step in steps] == [0] * 6
    assert "Verdict: leaks" in steps[0].stdout
    assert ["in its scalers" in steps[number].stdout for number in (0, 4)] == [True, False]
    results = json.loads(Path("protected/results.json").read_text())
    assert (results["gate"]["basis"], results["costs"]["kept"]["share"] > 0.9) == ("proof", True)
    assert "DSR-1042" in Path("record/report.html").read_text()


@pytest.mark.long
def test_the_notebook_runs_in_a_kernel_on_a_smaller_protocol(tmp_path):
    notebook = nbformat.read(tutorials.NOTEBOOK, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SMALL))
    *_, rows, scores, files = tutorials.run_notebook(notebook, tmp_path)
    assert [line.split()[1] for line in rows.splitlines() if "rewind" in line] == ["this"]
    assert "published" in rows
    assert "rewind" in scores
    assert [Path(name).suffix for name in files.split()] == [".csv", ".md", ".tex"]
