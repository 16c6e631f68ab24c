"""Hooks for MkDocs. They put the two READMEs on the site, so that neither needs a copy under docs/."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
OUTSIDE = {"index.md": ROOT / "README.md", "cluster.md": ROOT / "launch" / "README.md"}


def on_files(files, config):
    for name, path in OUTSIDE.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **ignored):
    """Links are written for the repository. One to a file that is not on the site becomes plain text."""
    places = {path: ROOT / "docs" / name for name, path in OUTSIDE.items()}

    def moved(link):
        target = (Path(page.file.abs_src_path).parent / link["path"]).resolve()
        if not (target := places.get(target, target)).is_relative_to(ROOT / "docs"):
            return link["text"]
        return f"[{link['text']}]({os.path.relpath(target, (ROOT / 'docs' / page.file.src_uri).parent)}{link['rest']})"

    return re.sub(r"\[(?P<text>[^\]]*)\]\((?!https?:)(?P<path>[^)# ]+)(?P<rest>[^)]*)\)", moved, markdown)
