"""Run the tutorials, and put their real output and pictures into their pages. The last one is also a notebook.

A `text` block shows what the block before it printed. A picture's title names the report that it shows.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright

from manual import DOCS

FOLDER = DOCS / "tutorials"
NOTEBOOK = FOLDER / "compare.ipynb"
BLOCK = re.compile(r"```(?P<language>python|sh)\n(?P<code>.*?)```(?P<shown>\n\n```text\n.*?```)?", re.DOTALL)
PICTURE = re.compile(r'!\[[^\]]*\]\((\S+) "(\S+)"\)')


def as_notebook(page: str) -> nbformat.NotebookNode:
    parts = BLOCK.split(PICTURE.sub(lambda picture: picture[0].replace(f' "{picture[2]}"', ""), page))
    cells = [nbformat.v4.new_markdown_cell(parts[0].strip())]
    for code, text in zip(parts[2::4], parts[4::4], strict=True):
        cells += [nbformat.v4.new_code_cell(code.strip()), nbformat.v4.new_markdown_cell(text.strip())]
    for number, cell in enumerate(cells):
        cell.id = str(number)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def run_notebook(notebook: nbformat.NotebookNode, folder: Path) -> list[str]:
    """What each cell of code printed."""
    client = NotebookClient(notebook, timeout=None, record_timing=False, resources={"metadata": {"path": folder}})
    cells = [cell for cell in client.execute().cells if cell.cell_type == "code"]
    for cell in cells:
        cell.outputs = [one for one in cell.outputs if one.get("name") == "stdout"]
    return ["".join(one.text for one in cell.outputs) for cell in cells]


def run_block(language: str, code: str, folder: Path) -> str:
    command = [sys.executable, "-c", code] if language == "python" else ["sh", "-ec", code]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.check_output(command, cwd=folder, env=env, text=True).replace(f"{folder}/", "")


def with_output(block: re.Match, printed: str) -> str:
    lines = "\n".join(
        line.rstrip() for whole in printed.splitlines() for line in textwrap.wrap(whole, 110) or [""]
    ).strip("\n")
    return f"```{block['language']}\n{block['code']}```" + f"\n\n```text\n{lines}\n```" * bool(block["shown"])


def photograph(report: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 900, "height": 900})
        page.goto(report.as_uri())
        page.screenshot(path=picture)


def refresh(path: Path, folder: Path) -> None:
    page = path.read_text()
    if path.stem == NOTEBOOK.stem:
        printed = iter(run_notebook(notebook := as_notebook(page), folder))
        nbformat.write(notebook, NOTEBOOK)
    else:
        printed = (run_block(block["language"], block["code"], folder) for block in BLOCK.finditer(page))
    path.write_text(BLOCK.sub(lambda block: with_output(block, next(printed)), page))
    for picture, report in PICTURE.findall(page):
        photograph(folder / report, FOLDER / picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["audit", "deletion", "compare"])
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as scratch:
            refresh(FOLDER / f"{name}.md", Path(scratch))
