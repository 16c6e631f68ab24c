"""`forget`, `update`, `verify` and `shard` from end to end."""

from collections.abc import Iterable
from pathlib import Path

from vestige.agents.saved import Saved, file_hash
from vestige.runtime.new_folders import check_empty
from vestige.runtime.run import Run
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Store
from vestige.training.trainer import Training, planned
from vestige.unlearning import METHODS, RENAMED
from vestige.unlearning.trainer import Unlearner
from vestige.workflows.deletion import evidence, own_log, record, stand_ins
from vestige.workflows.deletion.d3rlpy_recipe import D3rlpyRecipe
from vestige.workflows.deletion.forecast import (
    CHEAP_SECONDS,
    Forecast,
    about_the_request,
    about_the_work,
    look_ahead,
    who_came_back,
)
from vestige.workflows.deletion.ledger import CLEAN, LEDGER, place_beside, read_ledger
from vestige.workflows.deletion.removal import EXACT_METHODS, plan_removal, unlearner
from vestige.workflows.deletion.request import DeletionRequest, check_newcomers
from vestige.workflows.deletion.shards import new_shards
from vestige.workflows.unlearning.config import Unlearning
from vestige_analysis.errors import Failure, UserError
from vestige_analysis.reports import run_folder
from vestige_analysis.results import DeletionResult, Fields, Results
from vestige_analysis.verdicts.deletion import EXACT, EXACT_BY_FUNCTION, VERDICTS
from vestige_analysis.verdicts.person import judge_trial


def forget(request: DeletionRequest, method: str | None, settings: Unlearning, audited: bool, run: Run) -> Results:
    out = run.out.expanduser().absolute()
    if (earlier := _earlier_verdict(request, out)) and (earlier == "exact" or str(method).lower() not in EXACT_METHODS):
        run.console.print(*who_came_back(request), end="\n" * any(request.returned))
        return {"status": "already removed", "verdict": earlier}
    check_newcomers(request)
    check_empty(out)
    removal = plan_removal(request, method or _default_method(request, settings, audited, run.store), settings)
    forecast = look_ahead(request, run.store, removal, removal.exact, audited, removal.unlearner)
    run.console.print(*about_the_request(request), *about_the_work(request, forecast), sep="\n")
    if run.dry_run:
        return _planned(removal.jobs.values(), run, forecast)
    with record.drafted(out) as draft, run.scheduler() as scheduler:
        own_log.check_before_training(request, scheduler, removal.method == "retrain")
        made = scheduler.complete_each("Removing" if request.removed else "Training", removal.jobs)
        removal.write(draft, request, made)
        retained = record.write_retained(draft, request)
        unlearned = request.recipe.open(draft, ours=True)  # the audit is of the file itself
        if removal.method == "retrain":
            own_log.check_against(request, unlearned)
        each, hashes = _judged(request, unlearned, forecast, scheduler), {"retained": file_hash(retained)}
        for public in each:
            public["hashes"] |= hashes
            public["outputs"] = {"agent": unlearned.files[0].name, "retained": str(retained.relative_to(draft))}
            public["seconds"] = sum(entry.facts["seconds"] for entry in made.values())
        entries = [record.entry_for(one, public, removal) for one, public in zip(request.each, each, strict=True)]
        ledger = record.write_ledger(draft, out, request, entries, [*unlearned.files, retained], run.store.location)
        for public in each:
            public["hashes"]["ledger"] = ledger.requests[-1]["digest"]
        return record.write_records(draft, request, each)


def update(request: DeletionRequest, run: Run) -> Results:
    """Take in new episodes: a request that removes nothing, by an exact method."""
    if not (request.ledger.requests or request.original.ensemble):
        raise UserError("no request has led to this agent, so nobody has to be kept out: train it as you always do")
    if not request.added:
        raise UserError(" ".join([f"{request.options.dataset} has no new episode.", *who_came_back(request)]))
    return forget(request, "sharded" if request.original.ensemble else "retrain", Unlearning(), False, run)


def verify(request: DeletionRequest, source: Path, run: Run) -> Results:
    if not request.removed:
        raise UserError("these episodes were removed before the original was made: verify the request that did so")
    verdict, entry = _recorded(request, unlearned := request.recipe.open(source))
    if verdict != "exact" and request.original.ensemble:
        raise UserError("a sharded agent is verified by its ledger, and none beside it covers these episodes")
    forecast = look_ahead(request, run.store, None, verdict == "exact", True, _recorded_method(request, entry))
    run.console.print(*about_the_request(request), *about_the_work(request, forecast), sep="\n")
    if run.dry_run:
        return _planned([], run, forecast)
    run_folder.prepare(run.out)
    with run.scheduler() as scheduler:
        (public,) = _judged(request, unlearned, forecast, scheduler)
    run.write(public, {**public, **record.secrets(request)})
    return public


def shard(request: DeletionRequest, count: int, run: Run) -> Results:
    check_empty(out := run.out.expanduser().absolute())
    shards, earlier = new_shards(request, count), len(request.ledger.requests)
    steps = shards.ensemble["steps"]
    summary = f"{request.recipe.algorithm}: {len(shards.jobs)} shards" + f" of {steps:,} updates each" * bool(steps)
    run.console.print(summary, *who_came_back(request), *request.dataset.notes, sep="\n")
    if run.dry_run:
        return _planned(shards.jobs.values(), run)
    with record.drafted(out) as draft, run.scheduler() as scheduler:
        shards.write(draft, request, scheduler.complete_each("Training", shards.jobs), earlier + bool(earlier))
        if earlier:  # the ensemble takes over the deletions that led to the agent
            made, entry = request.recipe.open(draft, ours=True), {"method": "sharded", "verdict": "exact", CLEAN: True}
            entry |= {"original": request.original.sha256, "agent": made.sha256, "inputs": [record.log_file(request)]}
            record.write_ledger(draft, out, request, [entry], made.files, run.store.location)
    return {"shards": len(shards.jobs), "steps": steps, "agents": scheduler.counts(Training)}


def _default_method(request: DeletionRequest, settings: Unlearning, audited: bool, store: Store) -> str:
    """`relearn` only where retraining is slow, and a trial on this very log has already cleared it."""
    if request.original.ensemble:
        return "sharded"
    if isinstance(recipe := request.recipe, D3rlpyRecipe) and audited and stand_ins.is_for_one_person(request):
        pairs = request.options.references or stand_ins.PAIRS
        stored = stand_ins.plan_trial(request, store, unlearner(recipe, "relearn", settings), pairs).stored
        if stored and judge_trial(stored.arrays)["cleared"]:
            slow = recipe.length["steps"] * recipe.seconds_per_update(request.retained) > CHEAP_SECONDS
            forecast = look_ahead(request, store, None, False, True, unlearner(recipe, "relearn", settings))
            return "relearn" if slow and not forecast.references.jobs else "retrain"
    return "retrain"


def _judged(request: DeletionRequest, made: Saved, forecast: Forecast, scheduler: Scheduler) -> list[DeletionResult]:
    stored = {number: scheduler.store.get(key) for number, key in forecast.references.stored.items()}
    if not all(stored.values()):
        raise Failure("a reference left the store during the run: run the command again")
    references = {number: entry for number, entry in stored.items() if entry}
    references |= scheduler.complete_each("Training references", forecast.references.jobs)
    trial = stand_ins.run_trial(request, forecast.trial, references, scheduler) if forecast.trial else None
    counts, results = scheduler.counts(Training), []
    counts["cached"] += len(stored)
    claim = EXACT_BY_FUNCTION if request.options.train else EXACT
    shared = record.shared_fields(request, made, forecast, counts)
    for place, found in enumerate(evidence.examine_each(request, made, references, trial)):
        if (exact := forecast.exact) or forecast.unaudited:
            found["verdict"], found["reason"] = ("exact", claim) if exact else ("inconclusive", str(forecast.unaudited))
        results.append(record.results(request.each[place], place, shared, forecast, found))
    return results


def _earlier_verdict(request: DeletionRequest, out: Path) -> str | None:
    """If the ledger holds every name, the weakest of their own verdicts. Or this very request is already in `out`."""
    if not request.removed:
        numbers = set(request.selection.earlier)
        verdicts = [request.ledger.verdict_of(number, request.original, request.dataset) for number in numbers]
        return min(verdicts, key=VERDICTS.index, default=None)
    repeated = (out / LEDGER).exists() and read_ledger(out / LEDGER).requests[-1]["original"] == request.original.sha256
    return _recorded(request, request.recipe.open(out))[0] if repeated else None


def _recorded(request: DeletionRequest, unlearned: Saved) -> tuple[str | None, Fields]:
    """The verdict and an entry of the requests that gave this very file, if they cover the episodes.

    No audit can show `exact`, or which method was used, so both take the ledger.
    """
    if not (place := place_beside(unlearned.path)).exists() or any((ledger := read_ledger(place)).breaks()):
        return None, {}
    wanted, digest = {one.id for one in request.removed}, unlearned.sha256
    own = {n: one for n, one in enumerate(ledger.requests) if one["agent"] == digest and wanted & {*one["records"]}}
    if ledger.requests[-1]["agent"] != digest or wanted - {name for one in own.values() for name in one["records"]}:
        return None, {}
    verdicts = [ledger.verdict_of(number, unlearned, request.dataset) for number in own]
    return min(verdicts, key=VERDICTS.index), own[max(own)]


def _recorded_method(request: DeletionRequest, entry: Fields) -> Unlearner | None:
    """Only one of Vestige's own, since a file must not make it import anything."""
    name, same = entry.get("method", ""), entry.get("original") == request.original.sha256
    if same and "settings" in entry and RENAMED.get(name, name) in METHODS and isinstance(request.recipe, D3rlpyRecipe):
        return unlearner(request.recipe, name, Unlearning(**entry["settings"]))
    return None


def _planned(jobs: Iterable[Training], run: Run, forecast: Forecast | None = None) -> Results:
    audit = (
        [*forecast.references.jobs.values(), *(forecast.trial.jobs.values() if forecast.trial else ())]
        if forecast
        else []
    )
    return {"planned": [*planned([*jobs, *audit], run.store.get).values()]}
