"""The manual agrees with the files that it is built from, and with itself."""

import json
import re

import nbformat
import pytest
from manual import reference, tutorials
from replication import leaderboard, publish
from replication.runs import COMMANDS, DOCS, RESULTS

ROOT = DOCS.parent
PUBLISHED = "".join(page.read_text() for page in publish.PAGES)


def test_the_tables_are_what_the_files_give():
    assert sorted(publish.MARKED.findall(PUBLISHED)) == sorted(publish.TABLES)
    assert publish.rebuilt(PUBLISHED) == PUBLISHED, "run `make results`"


def test_the_leaderboard_that_ships_is_what_the_files_give():
    assert json.loads(leaderboard.FILE.read_text()) == leaderboard.rows(), "run `make results`"


def test_the_reference_is_what_the_code_gives():
    pages = {path.stem: path.read_text() for path in (DOCS / "reference").iterdir()}
    assert pages == reference.pages(), "run `make reference`"


def test_the_notebook_is_its_tutorial():
    notebooks = (
        nbformat.read(tutorials.NOTEBOOK, 4),
        tutorials.as_notebook(tutorials.NOTEBOOK.with_suffix(".md").read_text()),
    )
    saved, made = ([cell.source for cell in notebook.cells] for notebook in notebooks)
    assert saved == made, "run `make tutorials`"


def test_every_result_has_its_command():
    unlisted = [file.name for file in RESULTS.iterdir() if file.stem not in COMMANDS]
    assert [name for name in unlisted if f"`{name}`" not in PUBLISHED] == []


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *sorted(ROOT.glob("[dl]*/**/*.md"))], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)[^)]*\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
