"""`forget`, `verify` and `shard` from end to end."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

from rich.console import Console

from vestige.forgetting import ensembles, evidence, folder, record
from vestige.forgetting.case import Case, ledger_of, training_length
from vestige.forgetting.holding import Holding, hash_of, open_holding
from vestige.forgetting.ledger import LEDGER, file_hash, place_beside, read_ledger
from vestige.forgetting.outlook import Outlook, look_ahead
from vestige.forgetting.removal import EXACT, plan_removal
from vestige.new_folders import check_empty
from vestige.offline import agents
from vestige.offline.config import Unlearning
from vestige.offline.datasets import Dataset
from vestige.offline.training import Change, Training
from vestige.planned import PlannedAgent
from vestige.scheduler import Scheduler
from vestige.store import Store
from vestige_analysis import run_folder
from vestige_analysis.errors import Failure, UserError

Results = dict[str, Any]


@dataclass(frozen=True)
class Means:
    out: Path
    store: Store
    scheduler: Callable[[], AbstractContextManager[Scheduler]]
    console: Console
    dry_run: bool


def forget(case: Case, method: str | None, settings: Unlearning, audited: bool, means: Means) -> Results:
    out = means.out.expanduser().absolute()
    last = _honoured(case, out) if any(case.selection.chosen) else case.ledger.requests[-1]
    if last and (last["verdict"] == "exact" or str(method).lower() not in EXACT):
        return {"status": "already removed", "verdict": last["verdict"]}
    case.ledger.check_nothing_returns(case.dataset)
    check_empty(out)
    removal = plan_removal(case, method, settings)
    outlook = look_ahead(case, means.store, removal, removal.exact, audited)
    means.console.print(outlook.text)
    if means.dry_run:
        return _planned([*removal.jobs.values(), *outlook.panel.jobs], means.store)
    with folder.drafted(out) as draft, means.scheduler() as scheduler:
        made = scheduler.complete_each("Removing", removal.jobs)
        removal.write(draft, case, made)
        retained, unlearned = folder.write_retained(draft, case), open_holding(draft)  # the audit is of the file itself
        public = _judged(case, unlearned, removal.method, removal.exact, outlook, scheduler, means.store)
        public["hashes"]["retained"] = file_hash(retained)
        public["outputs"] = {"agent": unlearned.files[0].name, "retained": str(retained.relative_to(draft))}
        public["seconds"] = sum(entry.facts["seconds"] for entry in made.values())
        ledger, request = record.entry_for(case, public, removal.method)
        folder.write_ledger(draft, out, ledger, request, [*unlearned.files, retained], means.store.location)
        run_folder.write_run(draft, public, public | record.secrets(case))
    return public


def verify(case: Case, unlearned: Holding, means: Means) -> Results:
    if not any(case.selection.chosen):
        raise UserError("these episodes were removed before the original was made: verify the request that did so")
    if (means.out / LEDGER).exists():
        raise UserError(f"{means.out} holds the record of a deletion: choose another --out")
    unlearned.check_fit(case.dataset, case.order.dataset)
    if not (exact := _exact(case, unlearned)) and case.original.ensemble:
        raise UserError("a sharded agent is verified by its ledger, and none beside it covers these episodes")
    outlook = look_ahead(case, means.store, None, exact, audited=True)
    means.console.print(outlook.text)
    if means.dry_run:
        return _planned(outlook.panel.jobs, means.store)
    run_folder.prepare(means.out)
    with means.scheduler() as scheduler:
        public = _judged(case, unlearned, None, exact, outlook, scheduler, means.store)
    run_folder.write_run(means.out, public, public | record.secrets(case))
    return public


def shard(like: Holding, dataset: Dataset, shards: int, steps: int | None, seed: int, means: Means) -> Results:
    check_empty(out := means.out.expanduser().absolute())
    (ledger := ledger_of(like, None)).check_ids(dataset)
    ledger.check_nothing_returns(dataset)
    blueprint = agents.unfitted(like.first.agent, dataset.trajectories)
    ensemble = ensembles.new_ensemble(blueprint, training_length(like, steps)["steps"], shards)
    parts = ensembles.sharded(dataset, [True] * len(dataset.ids), shards)
    jobs = ensembles.shard_jobs(ensemble, parts, seed)
    means.console.print(f"{like.algorithm}: {len(jobs)} shards of {ensemble['steps']:,} updates each")
    if means.dry_run:
        return _planned(jobs.values(), means.store)
    with folder.drafted(out) as draft, means.scheduler() as scheduler:
        records = {name: [one.id for one in data] for name, data in parts.items()}
        requests = len(ledger.requests) + bool(ledger.requests)
        ensembles.write_ensemble(draft, ensemble, scheduler.complete_each("Training", jobs), records, requests=requests)
        if requests:  # the ensemble takes over the deletions that led to `like`
            files = open_holding(draft).files
            step = {
                "method": "sharded",
                "verdict": "exact",
                "inputs": [],
                "original": hash_of(like.files),
                "agent": hash_of(files),
            }
            folder.write_ledger(draft, out, ledger, step, files, means.store.location)
    return {"shards": len(jobs), "steps": ensemble["steps"], "agents": scheduler.counts(Training)}


def _judged(
    case: Case,
    unlearned: Holding,
    method: str | None,
    exact: bool,
    outlook: Outlook,
    scheduler: Scheduler,
    store: Store,
) -> Results:
    trained = scheduler.complete("Training references", outlook.panel.jobs)
    panel = [*map(store.get, outlook.panel.stored), *(trained[job.key] for job in outlook.panel.jobs)]
    if not all(panel):
        raise Failure("a reference left the store during the run: run the command again")
    found = evidence.examine(case, unlearned.acting, [entry for entry in panel if entry])
    counts = scheduler.counts(Training, Change)
    counts["cached"] += len(outlook.panel.stored)
    return record.results(case, unlearned, method, exact, outlook, found) | {"agents": counts}


def _covers(request: Results, case: Case) -> bool:
    return {one.id for one in compress(case.dataset.trajectories, case.selection.chosen)} <= set(request["records"])


def _honoured(case: Case, out: Path) -> Results | None:
    """This very request, if it was made before into the same folder."""
    last = read_ledger(out / LEDGER).requests[-1] if (out / LEDGER).exists() else None
    return last if last and last["original"] == hash_of(case.original.files) and _covers(last, case) else None


def _exact(case: Case, unlearned: Holding) -> bool:
    """No audit can show that, so it takes the ledger of the request that gave this very file."""
    if not (place := place_beside(unlearned.path)).exists():
        return False
    last = read_ledger(place).requests[-1]
    return last["agent"] == hash_of(unlearned.files) and last["verdict"] == "exact" and _covers(last, case)


def _planned(jobs: Iterable[Training | Change], store: Store) -> Results:
    sizes = [(job, len(job.trajectories if isinstance(job, Training) else job.retained)) for job in jobs]
    return {"planned": [PlannedAgent(job.label, size, job.steps, bool(store.get(job.key))) for job, size in sizes]}
