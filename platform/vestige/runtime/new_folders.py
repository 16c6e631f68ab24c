"""Folders that appear whole or not at all, and take nothing's place."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vestige_analysis.errors import Failure, UserError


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
    with scratch:
        (draft := Path(scratch.name, "draft")).mkdir()
        try:
            yield draft
            draft.replace(out)
        except OSError as error:
            raise Failure(f"cannot write {out}: {error.strerror or error}") from None
