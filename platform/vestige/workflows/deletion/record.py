"""The deletion record, apart by whether it names anyone."""

from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

from vestige.agents.d3rlpy.saved import SavedAgent, file_hash
from vestige.records.logs import minari_format
from vestige.records.trajectories import Trajectories
from vestige.workflows.deletion.forecast import Forecast
from vestige.workflows.deletion.ledger import CLEAN, Ledger
from vestige.workflows.deletion.removal import Removal
from vestige.workflows.deletion.request import DeletionRequest
from vestige_analysis.results import DeletionFindings, DeletionResult, Fields, Results, header


def results(
    request: DeletionRequest,
    unlearned: SavedAgent,
    method: str | None,
    forecast: Forecast,
    found: DeletionFindings,
    counts: dict[str, int],
) -> DeletionResult:
    """It holds counts and the hashes of whole files. An episode's own hash would let anyone test for that episode."""
    owners, file = (
        {*map(request.forgotten.owners.get, request.forgotten.ids)} - {None},
        Path(request.options.dataset).expanduser(),
    )
    return {
        "kind": "deletion",
        **header("torch", "d3rlpy"),
        **found,
        "config": {
            "method": method and ("your own" if ":" in method else method),
            "references": len(forecast.references),
        },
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
