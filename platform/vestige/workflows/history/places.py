"""Find files again after their project has been renamed, moved or copied."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from vestige.agents.saved import file_hash

MOST_FILES = 500_000  # that one search by hash looks at


@dataclass(frozen=True)
class Move:
    """Of a folder whose place was noted, and that has been found. It may have moved alone, or with its project."""

    old: str
    new: str

    def __call__(self, noted: str) -> str:
        if self._happened and Path(noted).is_relative_to(self.old):
            return str(self.new / Path(noted).relative_to(self.old))
        return self.around(noted)

    def around(self, noted: str) -> str:
        """For a path that need not have gone along. A copy of the project never leads back to the original's files."""
        if not self._happened or "://" in noted:
            return noted
        beside = os.path.normpath(Path(self.new, os.path.relpath(noted, self.old)))
        in_the_project = self._project and Path(noted).is_relative_to(self._project)
        return beside if in_the_project or (Path(beside).exists() and not Path(noted).exists()) else noted

    @property
    def _happened(self) -> bool:
        return "://" not in self.old + self.new and self.old != self.new

    @cached_property
    def _project(self) -> Path | None:
        """The largest folder above the old place that is gone, or whose other contents are at the new place too."""
        project, below = None, {Path(self.old).name, Path(self.new).name}
        for old, new in zip(Path(self.old).parents, Path(self.new).parents, strict=False):
            if new.is_relative_to(old):
                break
            if not old.exists() or (_names_in(old) & _names_in(new)) - below:
                project = old
            if old.name != new.name:
                break
            below = {old.name}
        return project


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("[!.]*")}


UNMOVED = Move("", "")


class HashSearch:
    """Among the files under some folders, but `never` in these, of which Vestige may have copied parts."""

    def __init__(self, *folders: Path, never: Collection[Path] = ()) -> None:
        self._folders, self._never, self._hashes = folders, {*never}, dict[Path, str]()
        self._files: list[Path] | None = None

    def __call__(self, digest: str, suffix: str) -> list[Path]:
        if self._files is None:
            self._files = [*dict.fromkeys(islice(self._walk(), MOST_FILES))]
        alike = [file for file in self._files if file.suffix == suffix and file.is_file()]
        self._hashes |= {file: file_hash(file) for file in alike if file not in self._hashes}
        return [file for file in alike if self._hashes[file] == digest]

    def _walk(self) -> Iterator[Path]:
        for top in self._folders:
            for folder, inside, names in os.walk(top):
                inside[:] = [
                    name for name in inside if not name.startswith(".") and Path(folder, name) not in self._never
                ]
                yield from (Path(folder, name) for name in names if os.access(Path(folder, name), os.R_OK))
