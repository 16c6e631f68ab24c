"""An agent as a user has it on disk: one file, or the folder of a sharded ensemble."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vestige.agents.onnx_weights import files_of
from vestige_analysis.errors import UserError, check_format
from vestige_analysis.reports.run_folder import PRIVATE
from vestige_analysis.results import Fields

FORMAT = 1
STEM, ENSEMBLE, SHARDS = "agent", "ensemble.json", Path(PRIVATE, "shards.json")
TRANSFORMER = "preprocess.pkl"  # beside an agent that sees a raw table through it
FAILED = Path(PRIVATE, "failed")  # where `protect` puts an agent that did not pass its gate


@dataclass(frozen=True, eq=False)
class Saved:
    path: Path
    members: dict[str, Any]  # by file name, as their format opens them
    ensemble: Fields  # what ensemble.json holds, or nothing

    @property
    def first(self) -> Any:
        return next(iter(self.members.values()))

    @property
    def mark(self) -> Fields:
        """What Vestige noted in it, if Vestige wrote it."""
        return self.ensemble

    @property
    def files(self) -> list[Path]:
        named = [self.path / name for name in (ENSEMBLE, *self.members)] if self.ensemble else [self.path]
        return [file for path in named for file in files_in(path)]

    @property
    def sha256(self) -> str:
        return hash_of(self.files)

    @property
    def weights_hash(self) -> str | None:
        """It stays the same when the agent is loaded and saved again."""
        arrays = [] if self.ensemble else self.weight_arrays()
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest() if arrays else None

    def weight_arrays(self) -> list[Any]:
        return []

    def shard_records(self) -> dict[str, list[str]]:
        """What each member trained on, by its file's name. The verdict `exact` rests on it."""
        records = _read_json(self.path / SHARDS)["records"]
        if records.keys() != self.members.keys():
            raise UserError(
                f"{self.path / SHARDS} does not list this ensemble's shards. Restore the file that was written "
                "with the ensemble"
            )
        return records


def locate(source: str | Path) -> tuple[Path, dict[str, Path], Fields]:
    """Its path, its members' files by name, and its ensemble.json. `forget`'s folder stands for its agent."""
    path = Path(source).expanduser().absolute()
    path = path.parent if path.name == ENSEMBLE else path
    if (path / ENSEMBLE).exists():
        ensemble = _read_json(path / ENSEMBLE)
        return path, {name: path / Path(name).name for name in ensemble["members"]}, ensemble
    pattern = f"{STEM}*" if (path / PRIVATE).is_dir() else f"{STEM}.d3"
    written = [file for folder in (path, path / FAILED) for file in folder.glob(pattern) if file.stem == STEM]
    written = [file for file in written if file.parent == written[0].parent]
    path = min(written, key=lambda file: (file.suffix != ".d3", file.suffix == ".onnx"), default=path)  # not an export
    return path, {path.name: path}, {}


def is_outside(source: str | Path) -> bool:
    """Whether it is `module:object`, or in a format that d3rlpy does not write."""
    path, files, _ = locate(source)
    named = ":" in path.name and not path.exists()
    return named or any(file.suffix.lower() in (".onnx", ".zip", ".pt2", ".pkl") for file in files.values())


def files_in(path: Path) -> list[Path]:
    return [file for file in (files_of(path) if path.is_file() else sorted(path.rglob("*"))) if file.is_file()]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_of(files: list[Path]) -> str:
    """The file's; or for several, that of their hashes joined in order."""
    hashes = [*map(file_hash, files)]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def describe_ensemble(folder: Path, ensemble: Fields, records: Mapping[str, list[str]]) -> None:
    """Beside its members' files, by whose names `records` lists what each trained on."""
    (folder / SHARDS).write_text(json.dumps({"format": FORMAT, "records": records}))
    (folder / ENSEMBLE).write_text(json.dumps({"format": FORMAT, **ensemble, "members": sorted(records)}, indent=1))


def _read_json(path: Path) -> Fields:
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], FORMAT, path)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from None
    return content
