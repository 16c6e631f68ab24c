"""The folder that `forget` or `shard` writes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vestige.forgetting.case import Case
from vestige.forgetting.ledger import LEDGER, Ledger, file_hash
from vestige.forgetting.record import Results, today
from vestige.offline.datasets import hdf5
from vestige_analysis.errors import Failure, UserError
from vestige_analysis.run_folder import PRIVATE


def check_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is not empty, and an agent or its record is never overwritten: choose another --out")


@contextmanager
def whole_or_nothing(out: Path) -> Iterator[Path]:
    """A folder to fill, which then takes the place of `out`. There is never an agent without its ledger."""
    check_empty(out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent)
    except OSError as error:
        raise UserError(f"cannot write to {out}: {error.strerror}") from None
    with scratch:
        (draft := Path(scratch.name, "draft")).mkdir()
        (draft / PRIVATE).mkdir(mode=0o700)
        try:
            yield draft
            for file in (draft / PRIVATE).iterdir():
                file.chmod(0o600)
            draft.replace(out)
        except OSError as error:
            raise Failure(f"cannot write {out}: {error.strerror or error}") from None


def write_retained(folder: Path, case: Case) -> Path:
    dataset = case.dataset
    path = folder / PRIVATE / f"retained.{dataset.format if dataset.write_part else 'h5'}"
    if dataset.write_part:
        dataset.write_part(path, case.kept)
    else:
        hdf5.write(path, dataset, case.kept)
    return path


def write_ledger(draft: Path, out: Path, ledger: Ledger, request: Results, files: list[Path], store: str) -> None:
    """`ledger` has the ids from now on. `request` names what went in, and `files` came out."""
    request = {"date": today(), "episodes": [], "records": [], "owners": []} | request
    request["outputs"] = {str(out / file.relative_to(draft)): file_hash(file) for file in files}
    request["store"] = store if "://" in store else str(Path(store).absolute())
    (draft / LEDGER).write_text(Ledger([*ledger.requests, request], ledger.ids).as_json())
