"""Agents and lists that are passed from Python. They become files for as long as the command runs."""

import csv
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from vestige.agents.formats import OWN_FILES, as_file
from vestige.workflows.options import Options
from vestige_analysis.errors import UserError

Model = TypeVar("Model", bound=Options)
AGENTS, LISTS = ("agent", "like", "original", "unlearned"), ("members", "non_members", "requests")


@contextmanager
def as_files(options: Model) -> Iterator[Model]:
    """So they take the very path that a user's files take, and give the same figures."""
    with tempfile.TemporaryDirectory() as scratch:
        files: dict[str, str] = {}
        for name, given in options:
            if given is None or isinstance(given, str) or hasattr(given, "for_audit"):
                continue
            if name in AGENTS:
                files[name] = _saved(given, Path(scratch, name))
            elif name in LISTS:
                if not isinstance(given, Iterable):
                    raise UserError(f"{name} is a path or a list, and cannot be {given!r}")
                files[name] = _listed(given, Path(scratch, f"the list of {name.replace('_', '-')}"))
        OWN_FILES.add(Path(scratch))
        try:
            yield options.model_copy(update=files)
        finally:
            OWN_FILES.remove(Path(scratch))


def _saved(agent: Any, place: Path) -> str:
    suffix, content = as_file(agent)
    place.with_suffix(suffix).write_bytes(content)
    return str(place.with_suffix(suffix))


def _listed(items: Any, place: Path) -> str:
    """A DataFrame keeps its header, which may say whether the names are episodes or owners."""
    if hasattr(items, "columns"):
        items.to_csv(place, index=False)
        return str(place)
    with place.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(item if isinstance(item, tuple | list) else [item] for item in items)
    return str(place)
