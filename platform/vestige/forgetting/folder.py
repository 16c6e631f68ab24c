"""The folder that `forget` or `shard` writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vestige.forgetting.case import Case
from vestige.forgetting.ledger import LEDGER, Ledger, file_hash
from vestige.forgetting.record import Results, today
from vestige.new_folders import whole_or_nothing
from vestige.offline.datasets import hdf5
from vestige_analysis.run_folder import PRIVATE


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """There is never an agent without its ledger."""
    with whole_or_nothing(out) as draft:
        (draft / PRIVATE).mkdir(mode=0o700)
        yield draft
        for file in (draft / PRIVATE).iterdir():
            file.chmod(0o600)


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
