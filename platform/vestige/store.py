"""The content-addressed store: every agent and probe, under a hash of all that determines it."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem

from vestige_analysis.errors import Failure, UserError, check_format

FORMAT = 1
ARRAYS, MANIFEST = "arrays.safetensors", "manifest.json"
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Entry:
    arrays: Arrays
    facts: dict[str, Any]

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Entry":
        arrays = {name: field for name, field in fields.items() if isinstance(field, np.ndarray)}
        return cls(arrays, {name: field for name, field in fields.items() if name not in arrays})

    @property
    def fields(self) -> dict[str, Any]:
        return {**self.arrays, **self.facts}


class LazyArrays(Arrays):
    """Arrays that are fetched whenever they are used or sent, so that the driver need not hold every agent."""

    def __init__(self, fetch: Callable[[], Arrays]) -> None:
        self._fetch = fetch

    def __getitem__(self, name: str) -> np.ndarray:
        return self._fetch()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fetch())

    def __len__(self) -> int:
        return len(self._fetch())

    def __reduce__(self) -> tuple[type, tuple[dict[str, np.ndarray]]]:
        return dict, (dict(self._fetch()),)


def content_key(kind: str, **determinants: Any) -> str:
    text = json.dumps(determinants, sort_keys=True, allow_nan=False)
    return f"{kind}/{hashlib.sha256(text.encode()).hexdigest()}"


class Store:
    """A folder or an fsspec URI. Nothing is renamed: an entry exists once its manifest vouches for it."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        try:
            self._fs, self._root = fsspec.url_to_fs(self.location)
        except (ValueError, ImportError) as error:
            raise UserError(f"cannot open the store {location}: {error}") from None
        self._local = isinstance(self._fs, LocalFileSystem)
        if self._fs.isfile(self._root):
            raise UserError(f"the store {location} is a file, not a folder")
        self._recent = lru_cache(maxsize=16)(self._arrays)

    def prepare(self) -> None:
        """Fail before the work, not after it, if the store cannot be written."""
        try:
            if self._local:
                root = Path(self._root)
                root.mkdir(parents=True, exist_ok=True)
                if not any(root.iterdir()):  # a folder with other uses keeps its mode; each entry has its own
                    root.chmod(0o700)
            self._write("store.json", json.dumps({"format": FORMAT}).encode())
        except Exception as error:  # each remote filesystem has exceptions of its own
            raise UserError(f"cannot write to the store {self.location}: {_cause(error)}") from None

    def get(self, key: str) -> Entry | None:
        """None if the entry is missing, half-written or damaged: each calls for computing it again."""
        try:
            manifest = json.loads(self._fs.cat_file(f"{self._root}/{key}/{MANIFEST}"))
            check_format(manifest["format"], FORMAT, f"the store {self.location}")
            data = self._fs.cat_file(f"{self._root}/{key}/{ARRAYS}")
            if manifest["sha256"] != _checksum(data, manifest["facts"]):
                return None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        except UserError:
            raise
        except Exception as error:
            raise Failure(f"cannot read the store {self.location}: {_cause(error)}") from None
        return Entry(safetensors.numpy.load(data), manifest["facts"])

    def put(self, key: str, entry: Entry) -> None:
        # safetensors writes an array's memory as it lies, whatever its strides.
        data = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in entry.arrays.items()})
        manifest = json.dumps({"format": FORMAT, "sha256": _checksum(data, entry.facts), "facts": entry.facts})
        try:
            if self._local:
                for folder in Path(self._root, key).parent, Path(self._root, key):
                    folder.mkdir(mode=0o700, exist_ok=True)
            self._write(f"{key}/{ARRAYS}", data)
            self._write(f"{key}/{MANIFEST}", manifest.encode())
        except Exception as error:
            raise Failure(
                f"cannot write to the store {self.location}: {_cause(error)}. "
                "What it holds is kept: mend that, and run the command again to go on"
            ) from None

    def facts(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each entry's key and facts, without checking its arrays."""
        self._fs.invalidate_cache()
        for path in sorted(self._fs.find(self._root, maxdepth=3)):
            *folders, file = path.split("/")
            with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                if file == MANIFEST:
                    yield "/".join(folders[-2:]), dict(json.loads(self._fs.cat_file(path))["facts"])

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{key}", recursive=True)

    def light(self, key: str, entry: Entry) -> Entry:
        """A stored entry, with an agent's weights left in the store until they are needed."""
        return Entry(LazyArrays(partial(self._recent, key)), entry.facts) if key.startswith("agents/") else entry

    def _arrays(self, key: str) -> Arrays:
        if entry := self.get(key):
            return entry.arrays
        raise Failure(f"{key} in the store {self.location} was changed during the run: run the command again")

    def _write(self, name: str, data: bytes) -> None:
        if self._local:
            Path(self._root, name).touch(mode=0o600)
        self._fs.pipe_file(f"{self._root}/{name}", data)


def _checksum(data: bytes, facts: dict[str, Any]) -> str:
    digest = hashlib.sha256(data)
    digest.update(json.dumps(facts, sort_keys=True, allow_nan=False).encode())
    return digest.hexdigest()


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
