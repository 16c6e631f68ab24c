"""The folder that `forget` or `shard` writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vestige.agents.d3rlpy.saved import file_hash
from vestige.records.logs import hdf5
from vestige.runtime.new_folders import whole_or_nothing
from vestige.workflows.deletion.ledger import LEDGER, Ledger
from vestige.workflows.deletion.record import today
from vestige.workflows.deletion.request import DeletionRequest
from vestige_analysis.reports.run_folder import PRIVATE
from vestige_analysis.results import Fields


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """There is never an agent without its ledger."""
    with whole_or_nothing(out) as draft:
        (draft / PRIVATE).mkdir(mode=0o700)
        yield draft
        for file in (draft / PRIVATE).iterdir():
            file.chmod(0o600)


def write_retained(folder: Path, request: DeletionRequest) -> Path:
    dataset = request.dataset
    path = folder / PRIVATE / f"retained.{dataset.format if dataset.write_part else 'h5'}"
    if dataset.write_part:
        dataset.write_part(path, request.kept)
    else:
        hdf5.write(path, dataset, request.kept)
    return path


def write_ledger(draft: Path, out: Path, ledger: Ledger, entry: Fields, files: list[Path], store: str) -> None:
    """`ledger` has the ids from now on. `entry` names what went in, and `files` came out."""
    entry = {"date": today(), "episodes": [], "records": [], "owners": [], "exact_owners": []} | entry
    entry["outputs"] = {str(out / file.relative_to(draft)): file_hash(file) for file in files}
    entry["store"] = store if "://" in store else str(Path(store).absolute())
    (draft / LEDGER).write_text(Ledger([*ledger.requests, entry], ledger.ids).as_json())
