"""The removal of maps from end to end: train, audit, and write the agent with its record and its ledger."""

from dataclasses import replace
from pathlib import Path

from vestige.agents.formats import open_agent
from vestige.agents.saved import Saved, file_hash
from vestige.probes.played import signals_in
from vestige.records.names import plain_name
from vestige.runtime.new_folders import check_empty
from vestige.runtime.run import Run
from vestige.runtime.seeds import derived
from vestige.training.trainer import Spec, Training, planned
from vestige.workflows.deletion.ledger import CLEAN, LEDGER
from vestige.workflows.deletion.record import drafted, today
from vestige.workflows.maps.makers import OwnMaker, StoredMaker
from vestige.workflows.maps.request import MapRequest
from vestige.workflows.study.results import PACKAGES
from vestige_analysis.errors import UserError
from vestige_analysis.reports import run_folder
from vestige_analysis.reports.tables import as_csv
from vestige_analysis.results import Fields, MapDeletionResult, Results, header
from vestige_analysis.verdicts.deletion import EXACT_BY_FUNCTION, TOLERATED_LOSS, VERDICTS, lost_return
from vestige_analysis.verdicts.maps import judge_maps

METHODS, REFERENCES, ATTEMPTS = ("retrain", "relearn"), 6, 3
RETAINED = Path(run_folder.PRIVATE, "retained.csv")
EXACT = "The agent never trained on the removed maps."
UNAUDITED = "The agent descends from one that trained on the maps, and no audit was run."


def forget(request: MapRequest, run: Run) -> Results:
    options, ledger, out = request.options, request.ledger, run.out.expanduser().absolute()
    if (method := (options.method or METHODS[0]).lower()) not in METHODS:
        raise UserError(f"--method {method}: maps are removed by {' or '.join(METHODS)}")
    exact, earlier = method == "retrain", min(map(ledger.standing, request.earlier), key=VERDICTS.index, default=None)
    if not request.gone and (earlier == "exact" or not (exact and options.method)):
        return {"status": "already removed", "verdict": earlier}
    if not (exact or request.removed.any()):
        raise UserError("other owners have the same maps, so there is nothing to unlearn: use --method retrain")
    check_empty(out)
    maker, retained = (OwnMaker if options.train else StoredMaker)(request, exact), request.pool.where(request.retained)

    def spec(label: str, number: int) -> Spec:
        seeds = [derived(request.audit.options.seed, number, attempt) % 2**31 for attempt in range(ATTEMPTS)]
        return Spec(label, retained, seeds[0], seeds[1:] if exact and not options.train else ())

    count = (options.references or REFERENCES) * (options.verify and not exact)
    references = maker.references.jobs({number: spec(f"reference {number}", number) for number in range(1, count + 1)})
    new = maker.trainer.jobs({0: spec("the new agent", 0)}) if maker.trainer else {}
    run.console.print(
        f"Removing {request.removed.sum():,} of {request.removed.sum() + len(retained):,} maps by {method}"
    )
    if request.came_back:
        run.console.print(
            f"Seeds of the list that an earlier request removed, and that stay out: {request.came_back:,}"
        )
    if run.dry_run:
        return {"planned": [*planned([*new.values(), *references.values()], run.store.get).values()]}
    with drafted(out) as draft, run.scheduler() as scheduler:
        made = None
        for job in new.values():
            made = job.attempts(scheduler.complete("Removing", [job], retry=Training.replacement).get)[0][-1][1]
        unlearned = Saved(maker.write(made, draft), {}, {})
        agent = open_agent(str(unlearned.path), None, trust_pickle=True)  # the audit is of the file itself
        agent.fit(request.pool.task, request.audit.agent.hints_for_its_like(request.audit.options.hints))
        on_pool = replace(request.audit, lists=replace(request.audit.lists, starts=request.pool))
        suspects = {"original": on_pool.probe(), "unlearned": replace(on_pool, agent=agent).probe()}
        claim = EXACT_BY_FUNCTION if options.train else EXACT
        verdict, reason, audit = ("exact", claim, None) if exact else ("inconclusive", UNAUDITED, None)
        if references:
            null = [
                signals_in(one.arrays) for one in scheduler.complete_each("Training references", references).values()
            ]
            verdict, reason, audit = judge_maps(suspects, null, request.removed, request.retained)
        returns = {name: float(one.returns[request.retained].mean()) for name, one in suspects.items()}
        if exact and lost_return(returns["unlearned"], returns["original"], TOLERATED_LOSS):
            reason += " But it plays clearly worse than the original: another --seed may do better."
        (draft / RETAINED).write_text(
            as_csv([{"seed": seed} | ({"owner": owner} if owner else {}) for seed, owner in request.kept])
        )
        public: MapDeletionResult = {
            "kind": "map-deletion",
            **header(*PACKAGES),
            "config": {"method": method, "references": count},
            "agents": scheduler.counts(Training),
            "verdict": verdict,
            "reason": reason,
            "audit": audit,
            "request": {
                "date": today(),
                "number": len(ledger.requests) + 1,
                "maps": int(request.removed.sum()),
                "retained": len(retained),
            },
            "returns": returns,
            "frames": made.facts.get("frames") if made else None,
            "hashes": {"original": request.original.sha256, "unlearned": unlearned.sha256},
            "outputs": {"agent": unlearned.path.name, "retained": str(RETAINED)},
        }
        files = {str(out / file.relative_to(draft)): file_hash(file) for file in [*unlearned.files, draft / RETAINED]}
        entry = _entry(request, public, run.store.location) | {"outputs": files}
        ledger = ledger.extended([entry], {str(one.seed): one.id for one in retained})
        (draft / LEDGER).write_text(ledger.as_json())
        public["hashes"]["ledger"] = ledger.requests[-1]["digest"]
        run_folder.write_run(draft, public, {**public, "private": True, "removed": entry["episodes"]})
    return public


def _entry(request: MapRequest, public: Results, store: str) -> Fields:
    """The ledger's `episodes` are the seeds here."""
    return {
        "date": public["request"]["date"],
        "method": public["config"]["method"],
        "verdict": public["verdict"],
        CLEAN: True,
        "episodes": [seed for seed, _ in request.gone],
        "records": request.pool.where(request.removed).ids,
        "owners": [] if request.options.exact else [*map(plain_name, request.options.owners)],
        "exact_owners": request.options.owners if request.options.exact else [],
        "original": public["hashes"]["original"],
        "agent": public["hashes"]["unlearned"],
        "inputs": [*map(str, request.original.files), str(Path(str(request.audit.options.members)).absolute())],
        "store": store if "://" in store else str(Path(store).absolute()),
    }
