"""What a deletion writes: its record, apart by whether it names anyone, its ledger and the retained data."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

from vestige.agents.d3rlpy.saved import SavedAgent, file_hash
from vestige.records.logs import hdf5, minari_format
from vestige.records.trajectories import Trajectories
from vestige.runtime.new_folders import whole_or_nothing
from vestige.workflows.deletion.forecast import Forecast
from vestige.workflows.deletion.ledger import CLEAN, LEDGER, Ledger
from vestige.workflows.deletion.removal import Removal
from vestige.workflows.deletion.request import DeletionRequest
from vestige_analysis.reports.run_folder import PRIVATE
from vestige_analysis.results import DeletionFindings, DeletionResult, Fields, Results, header


def results(
    request: DeletionRequest, unlearned: SavedAgent, forecast: Forecast, found: DeletionFindings, counts: Fields
) -> DeletionResult:
    """It holds counts and the hashes of whole files. An episode's own hash would let anyone test for that episode."""
    owners = {*map(request.forgotten.owners.get, request.forgotten.ids)} - {None}
    method = "your own" if ":" in str(forecast.method) else forecast.method
    file = Path(request.options.dataset).expanduser()
    return {
        "kind": "deletion",
        **header("torch", "d3rlpy"),
        **found,
        "config": {"method": method, "references": len(forecast.references)},
        "agents": counts,
        "request": {
            "date": today(),
            "number": len(request.ledger.requests) + 1,
            "algorithm": request.original.algorithm,
            "episodes": sum(request.selection.chosen),
            "steps": sum(map(len, request.removed)),
            "owners": len(owners) if owners else None,
            "retained": sum(request.kept),
            "removed_before": len(request.ledger.removed("episodes")),
            "copies": request.selection.copies,
        },
        "training": request.training,
        "reach": forecast.reach,
        "hashes": {
            "original": request.original.sha256,
            **({"dataset": file_hash(file)} if file.is_file() else {}),
            "dataset_content": Trajectories(request.dataset.trajectories).identity,
            "unlearned": unlearned.sha256,
        },
    }


def secrets(request: DeletionRequest) -> Fields:
    chosen = request.selection.chosen
    owners = request.dataset.owners or [""] * len(chosen)
    each = compress(zip(request.dataset.ids, owners, request.dataset.trajectories, strict=True), chosen)
    removed = [{"episode": name, "owner": owner, "sha256": one.id} for name, owner, one in each]
    arguments = request.options.model_dump(mode="json")
    return {"private": True, "arguments": arguments, "owners": request.selection.spellings, "removed": removed}


def entry_for(request: DeletionRequest, public: Results, removal: Removal) -> tuple[Ledger, Fields]:
    removed, source = secrets(request)["removed"], Path(request.options.dataset).expanduser()
    kept = compress(zip(request.dataset.ids, request.dataset.trajectories, strict=True), request.kept)
    return Ledger(request.ledger.requests, {name: one.id for name, one in kept}), {
        "method": removal.method,
        CLEAN: request.keeps_bounds or removal.fits_scalers,
        "verdict": public["verdict"],
        "episodes": [row["episode"] for row in removed],
        "records": [row["sha256"] for row in removed],
        "exact_owners" if request.options.exact else "owners": request.selection.owners,
        "original": public["hashes"]["original"],
        "agent": public["hashes"]["unlearned"],
        "inputs": [*map(str, request.original.files), str((minari_format.locate(source) or source).absolute())],
    }


def today() -> str:
    return datetime.now(UTC).date().isoformat()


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
