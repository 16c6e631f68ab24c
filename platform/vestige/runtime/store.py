"""The content-addressed store: every agent and probe, under a hash of all that determines it."""

import hashlib
import hmac
import json
import re
import secrets
import tempfile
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

from vestige.runtime.keys import UNGUESSABLE
from vestige.runtime.migrations import places_of
from vestige_analysis.errors import Failure, UserError, check_format

FORMAT = 1
ARRAYS, MANIFEST = "arrays.safetensors", "manifest.json"
KINDS = ("agents", "withheld", "probes", "attacks", "datasets", "checkpoints")
SECRET = "secret"
# The folder of an agent with a guarantee holds only the weights and these facts, which are public or come out of
# the mechanism. The rest, such as the members, the seed and the learning curve, lies under withheld/.
SHAREABLE_FACTS = ("task", "step_limit", "recipe", "defense", "d3rlpy", "grad_step", "sha256", "diverged")
WITHHELD_ARRAYS, SHAREABLE = ("curve",), "shareable"


@dataclass(frozen=True)
class Entry:
    arrays: Mapping[str, np.ndarray]
    facts: dict[str, Any]

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Entry":
        arrays = {name: field for name, field in fields.items() if isinstance(field, np.ndarray)}
        return cls(arrays, {name: field for name, field in fields.items() if name not in arrays})

    @property
    def fields(self) -> dict[str, Any]:
        return {**self.arrays, **self.facts}


class LazyArrays(Mapping[str, np.ndarray]):
    """Arrays that are fetched whenever they are used or sent, so that the driver need not hold every agent."""

    def __init__(self, fetch: Callable[[], Mapping[str, np.ndarray]]) -> None:
        self._fetch = fetch

    def __getitem__(self, name: str) -> np.ndarray:
        return self._fetch()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fetch())

    def __len__(self) -> int:
        return len(self._fetch())

    def __reduce__(self) -> tuple[type, tuple[dict[str, np.ndarray]]]:
        return dict, (dict(self._fetch()),)


class Store:
    """A folder or an fsspec URI. Nothing is renamed: an entry exists once its manifest vouches for it."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        try:
            self._fs, self._root = fsspec.url_to_fs(self.location)
        except (ValueError, ImportError) as error:
            raise UserError(f"cannot open the store {location}: {error}") from None
        self._local = isinstance(self._fs, LocalFileSystem)
        self.place = (
            str(Path(self._root).resolve()) if self._local else self.location
        )  # by which it is found from any folder
        if self._fs.isfile(self._root):
            raise UserError(f"the store {location} is a file, not a folder. Choose another --store")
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
            if not self._secret():
                self._write(SECRET, secrets.token_hex(32).encode())
        except Exception as error:  # each remote filesystem has exceptions of its own
            raise UserError(f"cannot write to the store {self.location}: {_cause(error)}") from None

    def get(self, key: str) -> Entry | None:
        """None if the entry is missing, half-written or damaged: each calls for computing it again."""
        if key.startswith(UNGUESSABLE):
            return next(filter(None, map(self.get, places_of(key, self.folder_of(key)))), None)
        entry = self._read(key)
        if not (entry and entry.facts.get(SHAREABLE) and key.startswith("agents/")):
            return entry
        rest = self._read(_withheld(key))
        return rest and Entry({**entry.arrays, **rest.arrays}, entry.facts | rest.facts)

    def put(self, key: str, entry: Entry) -> None:
        if not key.startswith(UNGUESSABLE):
            self._put(key, entry)
            return
        arrays = dict(entry.arrays)
        withheld = {name: arrays.pop(name) for name in WITHHELD_ARRAYS if name in arrays}
        self._put(_withheld(self.folder_of(key)), Entry(withheld, entry.facts))
        facts = {name: entry.facts[name] for name in SHAREABLE_FACTS if name in entry.facts}
        self._put(self.folder_of(key), Entry(arrays, facts | {SHAREABLE: True}))

    def _read(self, key: str) -> Entry | None:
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

    def _put(self, key: str, entry: Entry) -> None:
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

    def folder_of(self, key: str) -> str:
        if not key.startswith(UNGUESSABLE):
            return key
        return f"agents/{hmac.new(self._secret(), key.encode(), 'sha256').hexdigest()}"

    def shareable(self, key: str, entry: Entry) -> str:
        """An agent's folder. One with a guarantee that an earlier release stored whole is divided first."""
        if key.startswith(UNGUESSABLE) and not entry.facts.get(SHAREABLE):
            self.put(key, entry)
        return self.folder_of(key)

    def secret_seed(self) -> int:
        """128 bits that were drawn when the store was made, so that a command that is run again finds its work."""
        return int.from_bytes(hmac.digest(self._secret() or secrets.token_bytes(), b"seed", "sha256")[:16])

    def facts(self) -> Iterator[tuple[str, dict[str, Any] | None]]:
        """Each entry's folder and facts, without checking its arrays. One with no readable manifest has no facts."""
        self._fs.invalidate_cache()
        paths = (path.split("/") for path in self._fs.find(self._root, maxdepth=3))
        for key in sorted({"/".join(path[-3:-1]) for path in paths if path[-1] in (ARRAYS, MANIFEST)}):
            facts = None
            with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                facts = dict(json.loads(self._fs.cat_file(f"{self._root}/{key}/{MANIFEST}"))["facts"])
            if facts is not None or re.fullmatch(rf"({'|'.join(KINDS)})/[0-9a-f]{{64}}(-\d)?", key):
                yield key, facts

    def folders_of(self, key: str) -> list[str]:
        """All that an entry of `facts` speaks for, in the order in which to remove them."""
        return [key.replace("withheld/", "agents/", 1), key] if key.startswith("withheld/") else [key]

    def exists(self) -> bool:
        return self._fs.exists(self._root)

    def documents(self, folder: str) -> dict[str, Any]:
        """The JSON files under a folder of history/, by their paths from it."""
        self._fs.invalidate_cache()
        top = f"{self._root}/history/{folder}/"
        found = {
            path.removeprefix(top): self.document(f"{folder}/{path.removeprefix(top)}") for path in self._fs.find(top)
        }
        return {name: content for name, content in found.items() if content is not None}

    def document(self, name: str) -> Any:
        """None if it is missing, or was never written to its end."""
        try:
            return json.loads(self._fs.cat_file(f"{self._root}/history/{name}"))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        except Exception as error:
            raise Failure(f"cannot read the store {self.location}: {_cause(error)}") from None

    def add_document(self, name: str, content: Any, replace: bool = False) -> bool:
        """Unless it may `replace` one, it is written only if no other run has taken its name. That is the answer."""
        path, data = f"{self._root}/history/{name}", json.dumps(content, indent=1).encode()
        try:
            if self._local:
                Path(self._root, "history").mkdir(mode=0o700, exist_ok=True)
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            if replace or not self._local:
                self._fs.pipe_file(path, data, mode="overwrite" if replace else "create")
            else:
                _create_whole(Path(path), data)
        except FileExistsError:
            return False
        except Exception as error:
            raise Failure(f"cannot write to the store {self.location}: {_cause(error)}") from None
        return True

    def may_keep_versions(self) -> bool:
        """Whether a deleted entry may live on in a bucket. Only S3 can be asked, and only with the permission."""
        with suppress(Exception):
            return "Status" in self._fs.call_s3("get_bucket_versioning", Bucket=self._root.partition("/")[0])
        return not self._local

    def remove(self, key: str) -> None:
        """s3fs passes over a file that the bucket refuses to delete, so this looks again."""
        try:
            with suppress(FileNotFoundError):
                self._fs.rm(f"{self._root}/{key}", recursive=True)
            self._fs.invalidate_cache()
            left = self._fs.find(f"{self._root}/{key}")
        except Exception as error:
            raise Failure(f"cannot delete {self.location}/{key}: {_cause(error)}") from None
        if left:
            raise Failure(f"cannot delete {self.location}/{key}: it is still there. Check your permission to delete")

    def light(self, key: str, entry: Entry) -> Entry:
        """A stored entry, with an agent's weights left in the store until they are needed."""
        return Entry(LazyArrays(partial(self._recent, key)), entry.facts) if "agents/" in key else entry

    def _arrays(self, key: str) -> Mapping[str, np.ndarray]:
        if entry := self.get(key):
            return entry.arrays
        raise Failure(f"{key} in the store {self.location} was changed during the run: run the command again")

    def _secret(self) -> bytes:
        self._fs.invalidate_cache(path := f"{self._root}/{SECRET}")
        return self._fs.cat_file(path) if self._fs.exists(path) else b""

    def _write(self, name: str, data: bytes) -> None:
        if self._local:
            Path(self._root, name).touch(mode=0o600)
        self._fs.pipe_file(f"{self._root}/{name}", data)


def _create_whole(path: Path, data: bytes) -> None:
    """A link fails if the name is taken, and nobody sees the file half written."""
    with tempfile.NamedTemporaryFile(dir=path.parent.parent, prefix=".") as draft:
        draft.write(data)
        draft.flush()
        path.hardlink_to(draft.name)


def _withheld(folder: str) -> str:
    return folder.replace("agents/", "withheld/", 1)


def _checksum(data: bytes, facts: dict[str, Any]) -> str:
    digest = hashlib.sha256(data)
    digest.update(json.dumps(facts, sort_keys=True, allow_nan=False).encode())
    return digest.hexdigest()


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
