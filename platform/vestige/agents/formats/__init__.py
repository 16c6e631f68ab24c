"""Tell an agent's format, and open it. A format is a module here with `read(path)`, and a row in `_formats`."""

import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from vestige.agents.advantages import Estimator
from vestige.agents.outside import OutsideAgent
from vestige.runtime import plugins
from vestige.runtime.store import MANIFEST
from vestige_analysis.errors import UserError

MAX_BYTES = 2_000_000_000


def open_agent(source: str, vecnormalize: Path | None, trust_pickle: bool) -> OutsideAgent:
    path = Path(source).expanduser()
    path = path if path.exists() else next(filter(Path.exists, [Path(f"{path}.zip")]), path)  # as SB3 allows
    if not path.exists() and ":" not in source:
        raise UserError(f"{source}: there is no such file or folder")
    if vecnormalize and not _is_sb3(path):
        raise UserError("--vecnormalize goes with a Stable-Baselines3 zip")
    try:
        if path.exists():
            return _open_path(path, vecnormalize, trust_pickle)
        return as_agent(plugins.load(source)())
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    except Exception as error:  # a damaged file can make its library raise anything
        raise UserError(f"cannot load {source}: {plugins.describe(error)}") from error


def as_agent(made: Any) -> OutsideAgent:
    """From what a user's own function gave."""
    if isinstance(made, str | Path):
        return open_agent(str(made), None, trust_pickle=True)
    if any(kind.__module__.startswith("stable_baselines3") for kind in type(made).__mro__):
        from vestige.agents.formats import sb3

        return sb3.of_model(made, made.get_vec_normalize_env())
    if not any(callable(getattr(made, name, None)) for name in ("policy", "act")):
        raise UserError(f"it gave {type(made).__name__}, which has neither a method `policy` nor `act`")
    return OutsideAgent("your own", made, estimator=Estimator(float(getattr(made, "gamma", 0.99))))


def _formats(path: Path) -> Iterator[tuple[str, object, str | None]]:
    """Each format's module, whether the path is of that format, and its name if it holds pickles."""
    yield "sb3", _is_sb3(path), "a Stable-Baselines3 zip"
    yield "stored", (path / MANIFEST).exists(), None
    yield "rllib", [*path.glob("class_and_ctor_args.*"), *path.glob("rllib_checkpoint.json")], "an RLlib checkpoint"
    yield "starter", (path / "status.pt").is_file() or (path.is_file() and path.suffix in (".pt", ".pth")), None


def _open_path(path: Path, vecnormalize: Path | None, trust_pickle: bool) -> OutsideAgent:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"it is over {MAX_BYTES:,} bytes, the limit for an agent")
    for module, recognised, pickled in _formats(path):
        if recognised and pickled and not trust_pickle:
            raise UserError(f"{pickled} holds pickles, which can run any code. If you trust it, pass --trust-pickle")
        if recognised:
            return import_module(f"{__name__}.{module}").read(path, *filter(None, [vecnormalize]))
    raise UserError("it is no whole Stable-Baselines3 zip, RLlib checkpoint, status.pt or agent of a Vestige store")


def _is_sb3(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"data", "policy.pth"} <= set(archive.namelist())
