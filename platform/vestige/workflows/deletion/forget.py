"""`forget`, `verify` and `shard` from end to end."""

from collections.abc import Iterable
from pathlib import Path

from vestige.agents.d3rlpy.saved import SavedAgent, file_hash, open_saved, write_ensemble
from vestige.records.logs.dataset import Dataset
from vestige.runtime.new_folders import check_empty
from vestige.runtime.run import Run
from vestige.runtime.scheduler import Scheduler
from vestige.training.trainer import Training, planned
from vestige.unlearning import sisa
from vestige.workflows.deletion import evidence, record
from vestige.workflows.deletion.forecast import Forecast, look_ahead
from vestige.workflows.deletion.ledger import CLEAN, LEDGER, place_beside, read_ledger
from vestige.workflows.deletion.removal import EXACT_METHODS, plan_removal, shard_blueprint
from vestige.workflows.deletion.request import DeletionRequest, ledger_of, training_length
from vestige.workflows.unlearning.config import Unlearning
from vestige_analysis.errors import Failure, UserError
from vestige_analysis.reports import run_folder
from vestige_analysis.results import DeletionResult, Results
from vestige_analysis.verdicts.deletion import EXACT, VERDICTS


def forget(request: DeletionRequest, method: str | None, settings: Unlearning, audited: bool, run: Run) -> Results:
    out = run.out.expanduser().absolute()
    if (earlier := _earlier_verdict(request, out)) and (earlier == "exact" or str(method).lower() not in EXACT_METHODS):
        return {"status": "already removed", "verdict": earlier}
    request.ledger.check_nothing_returns(request.dataset)
    check_empty(out)
    removal = plan_removal(request, method, settings)
    forecast = look_ahead(request, run.store, removal, removal.exact, audited)
    run.console.print(forecast.text)
    if run.dry_run:
        return _planned([*removal.jobs.values(), *forecast.references.jobs], run)
    with record.drafted(out) as draft, run.scheduler() as scheduler:
        made = scheduler.complete_each("Removing", removal.jobs)
        removal.write(draft, request, made)
        retained = record.write_retained(draft, request)
        unlearned = open_saved(draft)  # the audit is of the file itself
        public = _judged(request, unlearned, forecast, scheduler)
        public["hashes"]["retained"] = file_hash(retained)
        public["outputs"] = {"agent": unlearned.files[0].name, "retained": str(retained.relative_to(draft))}
        public["seconds"] = sum(entry.facts["seconds"] for entry in made.values())
        ledger, entry = record.entry_for(request, public, removal)
        record.write_ledger(draft, out, ledger, entry, [*unlearned.files, retained], run.store.location)
        run_folder.write_run(draft, public, {**public, **record.secrets(request)})
    return public


def verify(request: DeletionRequest, unlearned: SavedAgent, run: Run) -> Results:
    if not request.removed:
        raise UserError("these episodes were removed before the original was made: verify the request that did so")
    if (run.out / LEDGER).exists():
        raise UserError(f"{run.out} holds the record of a deletion: choose another --out")
    unlearned.check_fit(request.dataset, request.options.dataset)
    if not (exact := _recorded_verdict(request, unlearned) == "exact") and request.original.ensemble:
        raise UserError("a sharded agent is verified by its ledger, and none beside it covers these episodes")
    forecast = look_ahead(request, run.store, None, exact, audited=True)
    run.console.print(forecast.text)
    if run.dry_run:
        return _planned(forecast.references.jobs, run)
    run_folder.prepare(run.out)
    with run.scheduler() as scheduler:
        public = _judged(request, unlearned, forecast, scheduler)
    run.write(public, {**public, **record.secrets(request)})
    return public


def shard(like: SavedAgent, dataset: Dataset, shards: int, steps: int | None, seed: int, run: Run) -> Results:
    check_empty(out := run.out.expanduser().absolute())
    (ledger := ledger_of(like, None)).check_ids(dataset)
    ledger.check_nothing_returns(dataset)
    ensemble = sisa.new_ensemble(shard_blueprint(like, dataset, ledger), training_length(like, steps)["steps"], shards)
    jobs = sisa.shard_jobs(ensemble, parts := sisa.shard_files(dataset.usable, shards), seed)
    summary = f"{like.algorithm}: {len(jobs)} shards of {ensemble['steps']:,} updates each"
    run.console.print(summary, *dataset.notes, sep="\n")
    if run.dry_run:
        return _planned(jobs.values(), run)
    with record.drafted(out) as draft, run.scheduler() as scheduler:
        records, requests = {name: own.ids for name, own in parts.items()}, len(ledger.requests) + bool(ledger.requests)
        write_ensemble(draft, ensemble, scheduler.complete_each("Training", jobs), records, requests=requests)
        if requests:  # the ensemble takes over the deletions that led to `like`
            made, entry = open_saved(draft), {"method": "sharded", "verdict": "exact", CLEAN: True, "inputs": []}
            entry |= {"original": like.sha256, "agent": made.sha256}
            record.write_ledger(draft, out, ledger, entry, made.files, run.store.location)
    return {"shards": len(jobs), "steps": ensemble["steps"], "agents": scheduler.counts(Training)}


def _judged(request: DeletionRequest, made: SavedAgent, forecast: Forecast, scheduler: Scheduler) -> DeletionResult:
    stored, jobs = forecast.references.stored, forecast.references.jobs
    trained = scheduler.complete("Training references", jobs)
    references = [*map(scheduler.store.get, stored), *(trained[job.key] for job in jobs)]
    if not all(references):
        raise Failure("a reference left the store during the run: run the command again")
    found, counts = evidence.examine(request, made, [*filter(None, references)]), scheduler.counts(Training)
    if (exact := forecast.exact) or forecast.unaudited:
        found["verdict"], found["reason"] = ("exact", EXACT) if exact else ("inconclusive", str(forecast.unaudited))
    counts["cached"] += len(stored)
    return record.results(request, made, forecast, found, counts)


def _earlier_verdict(request: DeletionRequest, out: Path) -> str | None:
    """If the ledger holds every name, the weakest of their own verdicts. Or this very request is already in `out`."""
    if not request.removed:
        numbers = set(request.selection.earlier)
        verdicts = [request.ledger.verdict_of(number, request.original, request.dataset) for number in numbers]
        return min(verdicts, key=VERDICTS.index)
    repeated = (out / LEDGER).exists() and read_ledger(out / LEDGER).requests[-1]["original"] == request.original.sha256
    return _recorded_verdict(request, open_saved(out)) if repeated else None


def _recorded_verdict(request: DeletionRequest, unlearned: SavedAgent) -> str | None:
    """No audit can show `exact`, so it takes the ledger of the request that gave this very file."""
    if not (place := place_beside(unlearned.path)).exists():
        return None
    last = (ledger := read_ledger(place)).requests[-1]
    covered = last["agent"] == unlearned.sha256 and {one.id for one in request.removed} <= set(last["records"])
    return ledger.verdict_of(-1, unlearned, request.dataset) if covered else None


def _planned(jobs: Iterable[Training], run: Run) -> Results:
    return {"planned": [*planned(jobs, run.store.get).values()]}
