"""The content-addressed store: every agent and probe, under a hash of all that determines it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem

from vestige_analysis.errors import UserError

FORMAT = 1
ARRAYS, MANIFEST = "arrays.safetensors", "manifest.json"


@dataclass(frozen=True)
class Entry:
    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]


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

    def prepare(self) -> None:
        """Fail before the work, not after it, if the store cannot be written."""
        try:
            if self._local:
                root = Path(self._root)
                root.mkdir(parents=True, exist_ok=True)
                if not any(root.iterdir()):  # a folder with other uses keeps its mode; each entry has its own
                    root.chmod(0o700)
            self._write("store.json", json.dumps({"format": FORMAT}).encode())
        except OSError as error:
            raise UserError(f"cannot write to the store {self.location}: {error.strerror or error}") from None

    def get(self, key: str) -> Entry | None:
        """None if the entry is missing, half-written or damaged: each calls for computing it again."""
        try:
            manifest = json.loads(self._fs.cat_file(f"{self._root}/{key}/{MANIFEST}"))
            if manifest["format"] > FORMAT:
                raise UserError(f"the store {self.location} was written by a newer Vestige: upgrade to use it")
            data = self._fs.cat_file(f"{self._root}/{key}/{ARRAYS}")
            if manifest["sha256"] != _checksum(data, manifest["facts"]):
                return None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        return Entry(safetensors.numpy.load(data), manifest["facts"])

    def put(self, key: str, entry: Entry) -> None:
        # safetensors writes an array's memory as it lies, whatever its strides.
        data = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in entry.arrays.items()})
        manifest = {"format": FORMAT, "sha256": _checksum(data, entry.facts), "facts": entry.facts}
        if self._local:
            for folder in Path(self._root, key).parent, Path(self._root, key):
                folder.mkdir(mode=0o700, exist_ok=True)
        self._write(f"{key}/{ARRAYS}", data)
        self._write(f"{key}/{MANIFEST}", json.dumps(manifest, allow_nan=False).encode())

    def _write(self, name: str, data: bytes) -> None:
        if self._local:
            Path(self._root, name).touch(mode=0o600)
        self._fs.pipe_file(f"{self._root}/{name}", data)


def _checksum(data: bytes, facts: dict[str, Any]) -> str:
    digest = hashlib.sha256(data)
    digest.update(json.dumps(facts, sort_keys=True).encode())
    return digest.hexdigest()
