"""The listed runs, and their files."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import yaml

Results = dict[str, Any]
DOCS = Path(__file__).parents[1] / "docs"
COMMANDS: dict[str, str] = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())


def file_of(name: str) -> Path:
    return DOCS / "results" / f"{name}.json"


def missing() -> list[str]:
    return [name for name in COMMANDS if not file_of(name).exists()]


@cache
def results(name: str) -> Results | None:
    return None if name in missing() else json.loads(file_of(name).read_text())
