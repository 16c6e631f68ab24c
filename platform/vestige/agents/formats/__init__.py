"""Tell an agent's format, and open it. A format is a module here with `read(path)`, and a row in `_formats`."""

import inspect
import pickle
import tempfile
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle

from vestige.agents.formats import own
from vestige.agents.onnx_weights import files_of, self_contained
from vestige.agents.outside import OutsideAgent
from vestige.runtime import plugins
from vestige.runtime.store import MANIFEST
from vestige_analysis.errors import UserError

MAX_BYTES = 2_000_000_000
LIBRARIES = {"stable_baselines3": "sb3", "d3rlpy": "d3"}  # the format that takes an object of each, as `of_model`
SUFFIXES = {"sb3": ".zip", "d3": ".d3"}
OWN_FILES: set[Path] = set()  # folders in which this process has saved agents that it was given in memory
UNKNOWN = (
    "it is not a whole Stable-Baselines3 zip, RLlib checkpoint, d3rlpy .d3, ONNX file, torch.export or TorchScript "
    "file, status.pt or agent of a Vestige store. Any other agent can be named as module:object"
)


def open_agent(source: str, vecnormalize: Path | None, trust_pickle: bool) -> OutsideAgent:
    path = Path(source).expanduser()
    path = path if path.exists() else next(filter(Path.exists, [Path(f"{path}.zip")]), path)  # as SB3 allows
    if not path.exists() and ":" not in source:
        raise UserError(f"{source}: there is no such file or folder")
    if vecnormalize and not _is_sb3(_zipped(path)):
        raise UserError(
            "--vecnormalize goes with a Stable-Baselines3 zip, and this agent is in another format. Leave the "
            "option out"
        )
    try:
        if path.exists():
            return _open_path(path, vecnormalize, trust_pickle or path.parent in OWN_FILES)
        return as_agent(named() if _is_factory(named := plugins.load(source)) else named)
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    except Exception as error:  # a damaged file can make its library raise anything
        raise UserError(f"cannot load {source}: {plugins.describe(error)}") from error


def as_agent(made: Any) -> OutsideAgent:
    """From what a user's own code gave."""
    if isinstance(made, str | Path):
        return open_agent(str(made), None, trust_pickle=True)
    if library := _library_of(made):
        return import_module(f"{__name__}.{library}").of_model(made)
    return own.of_object(made)


def as_file(made: Any) -> tuple[str, bytes]:
    """The suffix and the content of a file that holds what a user's own code gave."""
    if isinstance(made, str | Path):
        if not Path(made).is_file():
            raise UserError(f"it gave {made}, and only an agent in a single file can be kept")
        return Path(made).suffix or ".bin", self_contained(Path(made))
    if not (library := _library_of(made)):
        return ".pkl", cloudpickle.dumps(made)
    with tempfile.TemporaryDirectory() as scratch:
        made.save(str(path := Path(scratch, "agent" + SUFFIXES[library])))
        return path.suffix, path.read_bytes()


def _library_of(made: Any) -> str | None:
    """The format of a model that saves itself."""
    packages = {kind.__module__.partition(".")[0] for kind in type(made).__mro__}
    known = LIBRARIES.keys() & packages
    return LIBRARIES[min(known)] if known and hasattr(made, "save") and not callable(made) else None


def _is_factory(named: Any) -> bool:
    """A class, or a function that needs no argument. A function that needs one is a network."""
    return inspect.isclass(named) or (not hasattr(named, "forward") and plugins.needs_no_argument(named))


def _formats(path: Path) -> Iterator[tuple[str, object, str | None]]:
    """Each format's module, whether the path is of that format, and its name if it holds pickles."""
    zipped, suffix = _zipped(path), path.suffix.lower() * path.is_file()
    yield "sb3", _is_sb3(zipped), "a Stable-Baselines3 zip"
    yield "stored", (path / MANIFEST).exists(), None
    yield "rllib", [*path.glob("class_and_ctor_args.*"), *path.glob("rllib_checkpoint.json")], "an RLlib checkpoint"
    yield "d3", suffix == ".d3" or any((path / name).is_file() for name in ("agent.d3", "ensemble.json")), None
    yield "own", suffix == ".pkl", "a .pkl file"
    yield "onnx", suffix == ".onnx", None
    yield "exported", suffix == ".pt2" or "archive_format" in zipped, "a torch.export file"
    yield "exported", "constants.pkl" in zipped, "a TorchScript file"
    yield "starter", (path / "status.pt").is_file() or suffix in (".pt", ".pth", ".cleanrl_model"), None


def _open_path(path: Path, vecnormalize: Path | None, trust_pickle: bool) -> OutsideAgent:
    if path.is_file() and (_is_too_large([path]) or _is_too_large(files_of(path))):
        raise UserError(f"it is over {MAX_BYTES:,} bytes, the limit for an agent")
    for module, recognised, pickled in _formats(path):
        if recognised and pickled and not trust_pickle:
            raise UserError(f"{pickled} holds pickles, which can run any code. If you trust it, pass --trust-pickle")
        if recognised and module == "own":  # an object that a --trainer returned, which has no format of its own
            return as_agent(pickle.loads(path.read_bytes()))
        if recognised and module == "stored":
            return import_module(f"{__name__}.stored").read(path, trust_pickle)
        if recognised:
            return import_module(f"{__name__}.{module}").read(path, *filter(None, [vecnormalize]))
    raise UserError(UNKNOWN)


def _is_too_large(files: list[Path]) -> bool:
    return sum(file.stat().st_size for file in files) > MAX_BYTES


def _zipped(path: Path) -> set[str]:
    """The names of the files in a zip, without their folders."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return set()
    with zipfile.ZipFile(path) as archive:
        return {name.rpartition("/")[2] for name in archive.namelist()}


def _is_sb3(zipped: set[str]) -> bool:
    return {"data", "policy.pth"} <= zipped
