"""The deletion record, apart by whether it names anyone."""

from datetime import UTC, datetime
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any

from vestige.forgetting.case import Case
from vestige.forgetting.holding import Holding, hash_of
from vestige.forgetting.ledger import Ledger, file_hash
from vestige.forgetting.outlook import Outlook
from vestige.offline.datasets import minari_format
from vestige.offline.trajectories import identify
from vestige_analysis.audit import FORMAT

Results = dict[str, Any]
PACKAGES = ("vestige", "torch", "d3rlpy", "numpy", "scipy")
EXACT = "The agent never trained on the episodes, and neither did its scalers or its optimiser."


def results(
    case: Case, unlearned: Holding, method: str | None, exact: bool, outlook: Outlook, found: Results
) -> Results:
    """It holds counts and the hashes of whole files. An episode's own hash would let anyone test for that episode."""
    given = {"verdict": "exact", "reason": EXACT} if exact else {"verdict": "inconclusive", "reason": outlook.unaudited}
    owners = {case.owner_of[one.id] for one in case.forgotten} if case.dataset.owners else None
    return {
        "format": FORMAT,
        **(given | found),
        "config": {"method": method and ("your own" if ":" in method else method), "references": len(outlook.panel)},
        "versions": {package: version(package) for package in PACKAGES},
        "request": {
            "date": today(),
            "number": len(case.ledger.requests) + 1,
            "algorithm": case.original.algorithm,
            "episodes": sum(case.selection.chosen),
            "steps": sum(map(len, compress(case.dataset.trajectories, case.selection.chosen))),
            "owners": len(owners) if owners else None,
            "retained": sum(case.kept),
            "removed_before": len(case.ledger.removed("episodes")),
            "copies": case.selection.copies,
        },
        "training": case.training,
        "reach": outlook.reach,
        "hashes": {
            "original": hash_of(case.original.files),
            **({"dataset": file_hash(file)} if (file := Path(case.order.dataset).expanduser()).is_file() else {}),
            "dataset_content": identify(case.dataset.trajectories),
            "unlearned": hash_of(unlearned.files),
        },
    }


def secrets(case: Case) -> Results:
    chosen = case.selection.chosen
    owners = case.dataset.owners or [""] * len(chosen)
    each = compress(zip(case.dataset.ids, owners, case.dataset.trajectories, strict=True), chosen)
    removed = [{"episode": name, "owner": owner, "sha256": one.id} for name, owner, one in each]
    return {"private": True, "arguments": case.order.model_dump(mode="json"), "removed": removed}


def entry_for(case: Case, public: Results, method: str) -> tuple[Ledger, Results]:
    removed, source = secrets(case)["removed"], Path(case.order.dataset).expanduser()
    kept = compress(zip(case.dataset.ids, case.dataset.trajectories, strict=True), case.kept)
    return Ledger(case.ledger.requests, {name: one.id for name, one in kept}), {
        "method": method,
        "verdict": public["verdict"],
        "episodes": [row["episode"] for row in removed],
        "records": [row["sha256"] for row in removed],
        "owners": case.selection.owners,
        "original": public["hashes"]["original"],
        "agent": public["hashes"]["unlearned"],
        "inputs": [*map(str, case.original.files), str((minari_format.locate(source) or source).absolute())],
    }


def today() -> str:
    return datetime.now(UTC).date().isoformat()
