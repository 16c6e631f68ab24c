"""Folders that appear whole or not at all, and take nothing's place."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vestige_analysis.errors import Failure, UserError

LOCK = "in-use"  # locked for as long as the process that fills a draft lives


def check_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is not empty, and what it holds is never overwritten: choose another --out")


@contextmanager
def whole_or_nothing(out: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `out`."""
    check_empty(out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent)
    except OSError as error:
        raise UserError(f"cannot write to {out}: {error.strerror}") from None
    with scratch, Path(scratch.name, LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (draft := Path(scratch.name, "draft")).mkdir()
        try:
            yield draft
            draft.replace(out)
        except OSError as error:
            raise Failure(f"cannot write {out}: {error.strerror or error}") from None


def is_abandoned(scratch: Path) -> bool:
    """Whether this is the hidden folder of a draft whose run was killed."""
    if not (
        scratch.name.startswith(".")
        and scratch.is_dir()
        and {*scratch.iterdir()} <= {scratch / "draft", scratch / LOCK}
    ):
        return False
    if not (scratch / LOCK).exists():
        return (scratch / "draft" / "private").is_dir()
    with (scratch / LOCK).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
