"""What a deletion writes: its record, apart by whether it names anyone, its ledger and the retained data."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path
from typing import Any

from vestige.agents.saved import Saved, file_hash
from vestige.records.logs import hdf5
from vestige.records.logs.owner_lists import place_of_owners, write_owners
from vestige.records.names import same_name
from vestige.records.trajectories import Trajectories
from vestige.runtime.new_folders import whole_or_nothing
from vestige.workflows.deletion.forecast import Forecast
from vestige.workflows.deletion.ledger import CLEAN, LEDGER, Ledger
from vestige.workflows.deletion.removal import Removal
from vestige.workflows.deletion.request import DeletionRequest
from vestige.workflows.deletion.stand_ins import log_of
from vestige_analysis.reports import run_folder
from vestige_analysis.reports.run_folder import PRIVATE
from vestige_analysis.reports.statement import statement
from vestige_analysis.results import DeletionFindings, DeletionResult, Fields, Results, header
from vestige_analysis.verdicts.deletion import VERDICTS

RECORDS = "records"


def shared_fields(request: DeletionRequest, unlearned: Saved, forecast: Forecast, counts: Fields) -> Any:
    """They hold counts and the hashes of whole files. An episode's own hash would let anyone test for that episode."""
    method, file = forecast.removal and forecast.removal.method, Path(request.options.dataset).expanduser()
    return {
        "kind": "deletion",
        **header("torch", "d3rlpy"),
        "config": {"method": "your own" if ":" in str(method) else method, "references": len(forecast.references)},
        "agents": counts,
        "training": request.recipe.length | request.recipe.sampling,
        "hashes": {
            "original": request.original.sha256,
            **({"dataset": file_hash(file)} if file.is_file() else {}),
            "dataset_content": Trajectories(request.log.trajectories).identity,
            "unlearned": unlearned.sha256,
        },
    }


def results(
    request: DeletionRequest, place: int, shared: Any, forecast: Forecast, found: DeletionFindings
) -> DeletionResult:
    """`place` counts from 0 in a file of requests."""
    whose = {*compress(request.dataset.owners or (), request.selection.chosen)}
    owners = whose if request.options.exact else {*map(same_name, whose)}
    about = {
        "date": today(),
        "number": len(request.ledger.requests) + 1 + place,
        "algorithm": request.recipe.algorithm,
        "episodes": sum(request.selection.chosen),
        "steps": sum(map(len, request.removed)),
        "owners": len(owners) if owners else None,
        "retained": sum(request.kept),
        "removed_before": len(request.ledger.removed("episodes")),
        "copies": request.selection.copies,
        "equal_retained": len(request.equal_retained),
        "near_misses": len(request.near_misses),
        "name_remains": sum(request.name_remains_in.values()),
        "added": len(request.added),
        "came_back": sum(request.returned),
    }
    public = shared | found | {"request": about, "reach": forecast.reach(request), "hashes": dict(shared["hashes"])}
    if forecast.trial:
        public["person"]["trial"]["reused"] = bool(forecast.trial.stored)
    return public | {"statement": statement(public)}


def secrets(request: DeletionRequest) -> Fields:
    chosen, spellings = request.selection.chosen, request.selection.spellings
    owners = request.dataset.owners or [""] * len(chosen)
    each = compress(zip(request.dataset.ids, owners, request.dataset.trajectories, strict=True), chosen)
    return {
        "private": True,
        "arguments": request.options.model_dump(mode="json"),
        "owners": spellings,
        "near_misses": request.near_misses,
        "equal_retained": request.equal_retained,
        "name_remains_in": request.name_remains_in,
        "removed": [{"episode": name, "owner": owner, "sha256": one.id} for name, owner, one in each],
        "came_back": request.came_back,
    }


def write_records(folder: Path, request: DeletionRequest, each: list[DeletionResult]) -> Results:
    """A file of requests gets a folder for each. The record at the top is the weakest of them, and lists them all."""
    if not request.listed:
        run_folder.write_run(folder, each[0], {**each[0], **secrets(request)})
        return each[0]
    rows, names = [], []
    for one, public in zip(request.each, each, strict=True):
        (place := folder / RECORDS / str(number := public["request"]["number"])).mkdir(parents=True)
        run_folder.prepare(place)
        run_folder.write_run(place, public, {**public, **secrets(one)})
        row = {"number": number, "verdict": public["verdict"], "episodes": public["request"]["episodes"]}
        rows.append(row | {"folder": f"{RECORDS}/{number}"})
        names.append(rows[-1] | {"owners": one.selection.spellings})
    weakest = min(each, key=lambda public: VERDICTS.index(public["verdict"]))
    top = {**weakest, "requests": rows}
    run_folder.write_run(folder, top, {**top, **secrets(request.each[each.index(weakest)]), "requests": names})
    return top


def entry_for(request: DeletionRequest, public: Results, removal: Removal) -> Fields:
    removed = secrets(request)["removed"]
    return {
        "method": removal.method,
        **({"settings": removal.unlearner.own_settings} if removal.unlearner else {}),
        CLEAN: request.recipe.keeps_bounds or removal.fits_scalers,
        "verdict": public["verdict"],
        "episodes": [row["episode"] for row in removed],
        "records": [row["sha256"] for row in removed],
        "exact_owners" if request.options.exact else "owners": request.selection.owners,
        "spellings": request.selection.spellings,
        "original": public["hashes"]["original"],
        "agent": public["hashes"]["unlearned"],
        "inputs": [*map(str, request.original.files), log_file(request)],
    }


def log_file(request: DeletionRequest) -> str:
    return str(request.log.path)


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
    path = folder / PRIVATE / f"retained.{request.log.format if request.log.write_part else 'h5'}"
    if request.log.write_part:
        request.log.write_part(path, request.kept)
        if request.log.owners and "owner" not in request.log.columns:
            write_owners(place_of_owners(path), request.log, request.kept)
    else:
        hdf5.write(path, request.log, request.kept, request.recipe.parts)
    return path


def write_ledger(
    draft: Path, out: Path, request: DeletionRequest, entries: list[Fields], files: list[Path], store: str
) -> Ledger:
    """Each of the `entries` names what went in, and `files` came out."""
    kept = compress(zip(request.dataset.ids, request.dataset.trajectories, strict=True), request.kept)
    common: Fields = {"date": today(), "episodes": [], "records": [], "owners": [], "exact_owners": []}
    common |= {"log": log_of(request), "sampling": request.recipe.sampling, "came_back": request.came_back}
    common["outputs"] = {str(out / file.relative_to(draft)): file_hash(file) for file in files}
    common["store"] = store if "://" in store else str(Path(store).absolute())
    ledger = request.ledger.extended([common | entry for entry in entries], {name: one.id for name, one in kept})
    (draft / LEDGER).write_text(ledger.as_json())
    return ledger
