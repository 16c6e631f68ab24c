"""`vestige ledger check`: whether a ledger's chain is whole, and what is still owed."""

from pathlib import Path

from vestige.agents.saved import ENSEMBLE, STEM, Saved, locate
from vestige.workflows.deletion.ledger import LEDGER, Ledger, place_beside, read_ledger
from vestige.workflows.deletion.purge import purge
from vestige_analysis.errors import UserError
from vestige_analysis.reports.run_folder import RESULTS, read_results
from vestige_analysis.results import Fields


def check(path: Path, stores: list[str]) -> Fields:
    """`path` is the ledger, its agent, or their folder."""
    if not (path := path.expanduser().absolute()).exists():
        raise UserError(f"{path}: there is no such file or folder")
    place = path if path.suffix == ".json" and path.name != ENSEMBLE else place_beside(path)
    ledger = read_ledger(place)
    folder = place.parent.parent if place.parent.name == LEDGER.parent.name else None
    agent = path if path != place and path.is_file() else folder
    problems = [*ledger.breaks(), *_against_the_files(ledger, agent, folder)]
    rows = [
        {"number": number, "episodes": len(one["episodes"]), "standing": ledger.standing(number - 1)}
        | {key: one.get(key) for key in ("date", "method", "verdict")}
        for number, one in enumerate(ledger.requests, 1)
    ]
    unsealed = sum("digest" not in one for one in ledger.requests)
    found = {"whole": not problems, "problems": problems, "requests": rows, "without_digest": unsealed}
    return found | {"owed": purge(ledger, stores, delete=False)}


def _against_the_files(ledger: Ledger, agent: Path | None, folder: Path | None) -> list[str]:
    """Without them, nothing would show that the last requests have been cut off."""
    last, problems = ledger.requests[-1], []
    path, files, ensemble = locate(agent) if agent else (None, {}, {})
    if not (path and (ensemble or path.is_file() or path.name == STEM)):
        problems.append(f"there is no {STEM} beside it, so nothing shows that it is the latest")
    elif Saved(path, files, ensemble).sha256 != last["agent"]:
        problems.append(f"its last request did not give {path}")
    if folder and (folder / RESULTS).exists():
        published = read_results(folder / RESULTS).get("hashes", {}).get("ledger")
        if published and published not in [one.get("digest") for one in ledger.requests]:
            problems.append(f"it lacks the entry that the record {folder / RESULTS} vouches for")
    return problems
