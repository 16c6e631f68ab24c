"""Tell an agent's format, and open it."""

import zipfile
from pathlib import Path
from typing import Any

from vestige import plugins
from vestige.release.subject import Subject
from vestige.store import MANIFEST
from vestige_analysis.errors import UserError

MAX_BYTES = 2_000_000_000


def open_agent(source: str, vecnormalize: Path | None, trust_pickle: bool) -> Subject:
    path = Path(source).expanduser()
    path = path if path.exists() else next(filter(Path.exists, [Path(f"{path}.zip")]), path)  # as SB3 allows
    if not path.exists() and ":" not in source:
        raise UserError(f"{source}: there is no such file or folder")
    if vecnormalize and not _is_sb3(path):
        raise UserError("--vecnormalize goes with a Stable-Baselines3 zip")
    try:
        if path.exists():
            return _open_path(path, vecnormalize, trust_pickle)
        return as_subject(plugins.load(source)())
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    except Exception as error:  # a damaged file can make its library raise anything
        raise UserError(f"cannot load {source}: {plugins.describe(error)}") from error


def as_subject(made: Any) -> Subject:
    """From what a user's own function gave."""
    if isinstance(made, str | Path):
        return open_agent(str(made), None, trust_pickle=True)
    if any(kind.__module__.startswith("stable_baselines3") for kind in type(made).__mro__):
        from vestige.release.formats import sb3

        return sb3.of_model(made, made.get_vec_normalize_env())
    if not any(callable(getattr(made, name, None)) for name in ("policy", "act")):
        raise UserError(f"it gave {type(made).__name__}, which has neither a method `policy` nor `act`")
    return Subject("your own", made, gamma=float(getattr(made, "gamma", 0.99)))


def _open_path(path: Path, vecnormalize: Path | None, trust_pickle: bool) -> Subject:
    def need_trust(what: str) -> None:
        if not trust_pickle:
            raise UserError(f"{what} holds pickles, which can run any code. If you trust it, pass --trust-pickle")

    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"it is over {MAX_BYTES:,} bytes, the limit for an agent")
    if _is_sb3(path):
        need_trust("a Stable-Baselines3 zip")
        from vestige.release.formats import sb3

        return sb3.read(path, vecnormalize)
    if (path / MANIFEST).exists():
        from vestige.release.formats import own

        return own.read(path)
    if any(path.glob("class_and_ctor_args.*")) or (path / "rllib_checkpoint.json").exists():
        need_trust("an RLlib checkpoint")
        from vestige.release.formats import rllib

        return rllib.read(path.resolve())
    if (file := path / "status.pt" if path.is_dir() else path).is_file() and file.suffix in (".pt", ".pth"):
        from vestige.release.formats import starter

        return starter.read(file)
    raise UserError("it is no whole Stable-Baselines3 zip, RLlib checkpoint, status.pt or agent of a Vestige store")


def _is_sb3(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"data", "policy.pth"} <= set(archive.namelist())
