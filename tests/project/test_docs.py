"""The manual agrees with the files that it is built from, and with itself."""

import re

import pytest
from replication import publish
from replication.runs import COMMANDS, DOCS, RESULTS

ROOT = DOCS.parent


def test_the_tables_are_what_the_files_give():
    page = publish.PAGE.read_text()
    assert sorted(publish.MARKED.findall(page)) == sorted(publish.TABLES)
    assert publish.rebuilt(page) == page, "run `make results`"


def test_every_result_has_its_command():
    unlisted = [file.name for file in RESULTS.iterdir() if file.stem not in COMMANDS]
    assert [name for name in unlisted if f"`{name}`" not in publish.PAGE.read_text()] == []


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *sorted(ROOT.glob("[dl]*/*.md"))], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
