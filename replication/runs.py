"""The listed runs, and their files."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from vestige_analysis.migrations import upgraded

Results = dict[str, Any]
DOCS = Path(__file__).parents[1] / "docs"
RESULTS = Path(__file__).parent / "results"
COMMANDS: dict[str, str] = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())


def file_of(name: str) -> Path:
    return RESULTS / f"{name}.json"


def missing() -> list[str]:
    return [name for name in COMMANDS if not file_of(name).exists()]


@cache
def results(name: str) -> Results | None:
    if name in missing():
        return None
    return upgraded(json.loads(file_of(name).read_text()))
