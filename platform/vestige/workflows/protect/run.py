"""`protect`: audit, train with the defence, evaluate, and write the agent with its ledger."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np

from vestige.agents.outside_ensemble import open_saved_agent
from vestige.agents.saved import FAILED, TRANSFORMER, Saved, locate
from vestige.runtime.new_folders import check_empty
from vestige.runtime.run import Run
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry
from vestige.training.trainer import Training, planned
from vestige.workflows.audit import run as audit
from vestige.workflows.audit.in_environment import InEnvironment
from vestige.workflows.audit.options import Stream
from vestige.workflows.audit.plan import TARGET, Plan
from vestige.workflows.evaluate.scores import with_cross_fitted
from vestige.workflows.history.checks import check_same_unit
from vestige.workflows.history.history import History, spending, with_total
from vestige.workflows.history.ledger import Ledger
from vestige.workflows.protect.in_environment import ProtectingInEnvironment
from vestige.workflows.protect.options import ProtectOptions
from vestige.workflows.protect.plan import Protecting
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import TOLERATED_LOSS, ReleaseEvidence
from vestige_analysis.evidence.removed import lost_return
from vestige_analysis.reports import run_folder
from vestige_analysis.results import Fields, Results
from vestige_analysis.results.audit import Cost, Measured, ProtectedFiles, ProtectionResult
from vestige_analysis.results.release import ReleaseFindings, Returns
from vestige_analysis.stats.controls import owner_means
from vestige_analysis.verdicts import protection as verdicts
from vestige_analysis.verdicts.release import judge_release

FILES = "onnx", "agent", "weights"


def protect(options: ProtectOptions, run: Run) -> Results:
    if not find_spec("onnx"):
        raise UserError("writing ONNX needs its library: pip install onnx")
    check_empty(out := run.out.expanduser().absolute())
    # Whoever knew the new agent's seed, and all members but one, could repeat the training for each guess.
    seed = run.secret_seed() if options.seed is None else options.seed
    agent, history = audit.open_audited(options, run.store, makes_an_agent=True)
    history.check_current()
    options = _keeping_the_guarantee(options, history.ledger).model_copy(update={"seed": options.seed or 0})
    before = audit.plan_audit(options, agent, history)
    plan = _protecting(before, options, seed)
    method, defence = plan.protection["defense"]["kind"], plan.trainer.defence
    check_same_unit(history.ledger, defence.privacy())
    privacy, proved = defence.privacy(), plan.proves(options.max_auc)
    claim = privacy if plan.covers_the_audited else None
    announced = f"A new agent is trained with {method}, and so are {plan.shadows.shadows} shadows."
    run.console.print(audit.summary(before), announced, *plan.changes, *plan.notes, sep="\n")
    job, shadows = plan.trainer.jobs({0: plan.spec})[0], plan.shadows.jobs()
    if run.dry_run:
        return {"planned": [*planned([*before.jobs(plan.baselines), job, *shadows], run.store.get).values()]}
    with history.drafted(out) as draft, run.scheduler() as scheduler:
        evidence = before.evaluate(scheduler, plan.baselines, beside=[job, *shadows])
        counts = scheduler.counts(Training, without={own.key for own in (job, *shadows)})
        stages = {"before": audit.examine(before, evidence, counts)}
        run.console.print(f"Before: {stages['before'][0]['verdict']}")
        entry = scheduler.complete("Protecting", [job, *shadows])[job.key]
        after = plan.after(entry)
        stages["after"] = audit.examine(after, later := after.evaluate(scheduler), scheduler.counts(Training))
        found, costs, checked = (
            stages["after"][0],
            plan.costs(entry, evidence, later, scheduler),
            plan.check_mechanism(),
        )
        learned, replicas, copy = bool(costs["kept"] and costs["kept"]["enough"]), None, None
        if verdicts.may_be_the_lists(found, claim):
            run.console.print("The two sets differ in themselves, so the guarantee is checked on random ones.")
            replicas = _on_other_members(after, scheduler, with_the_agent=False)
        elif learned and not proved and verdicts.undecided(found):
            run.console.print("So few records cannot decide the gate, so the method is tried on other members too.")
            replicas = _on_other_members(after, scheduler, with_the_agent=True)
        outputs, copied = plan.write(entry, draft, {"requests": len(history.ledger.requests) + 1})
        if copied:
            stages["copy"] = audit.examine(copied, copied.evaluate(scheduler), found["agents"])
            copy = stages["copy"][0]
            own, usual = (cast(Returns, audited["utility"])["non_member_return"] for audited in (copy, found))
            if lost_return(own, usual, TOLERATED_LOSS):
                plan.notes.append("Your own network copies it badly, so prefer the ONNX file.")
        for name, (public, private) in stages.items():
            run_folder.prepare(folder := draft / run_folder.PRIVATE / name)
            run_folder.write_run(folder, public, private)
        gate = verdicts.gate(method, found, replicas, copy, learned, claim, checked)
        if not gate["passed"]:
            only_the_copy = verdicts.gate(method, found, replicas, None, learned, claim, checked)["passed"]
            outputs = _set_aside(draft, outputs, ["agent"] if only_the_copy else [*FILES])
        step = {"passed": gate["passed"], "gate": gate, "mechanism_check": checked, "kept": costs["kept"]}
        ledger = _continue_ledger(history, plan, options, entry, draft, out, outputs, step)
        privacy, settings = with_total(privacy, ledger), plan.protection["defense"]
        published = {"generator": "your own", "unit": privacy and privacy["unit"]}
        result: ProtectionResult = {
            "kind": "protection",
            "format": found["format"],
            "versions": found["versions"],
            "config": {"defense": {key: published.get(key, value) for key, value in settings.items()}},
            "agents": scheduler.counts(Training),
            "method": method,
            "description": defence.describe(),
            "gate": gate,
            "before": stages["before"][0],
            "after": found,
            "replicas": replicas,
            "copy": copy,
            "cost": {name: _before_and_after(own) for name, own in costs["measures"].items()},
            "costs": costs,
            "changes": [*plan.changes],
            "mechanism_check": checked,
            "privacy": privacy,
            "outputs": cast(ProtectedFiles, outputs),
            "notes": plan.notes,
        }
        config = options.described() | {"defense": settings, "training_seed": seed}
        run_folder.write_run(draft, result, {**result, "private": True, "config": config})
    for name, (public, _) in stages.items():
        audited = history.agent if name == "before" else ledger.requests[-1]["agent"]
        history.note_run(out / run_folder.PRIVATE / name, before.traces, audit=audit.for_the_ledger(audited, public))
    return result


def _before_and_after(measured: Mapping[str, Measured]) -> Cost:
    before, after = (measured[name]["mean"] if name in measured else None for name in ("before", "after"))
    return {"before": before, "after": after}


def _keeping_the_guarantee(options: ProtectOptions, ledger: Ledger) -> ProtectOptions:
    """An agent with a guarantee is followed only by another."""
    if not (ledger.requests and ledger.requests[-1].get("privacy")):
        return options
    if options.method not in (None, "dp-sgd") or options.other_settings.get("defense.repeatable"):
        raise UserError(
            "the agent is differentially private, and one that is trained on the same records without a guarantee "
            "would undo that. Use --method dp-sgd, with noise that is not repeatable"
        )
    return options.model_copy(update={"method": "dp-sgd"})


def _protecting(before: Plan, options: ProtectOptions, seed: int) -> Protecting:
    if isinstance(before, InEnvironment):
        return ProtectingInEnvironment(before, options, seed)
    from vestige.workflows.protect.on_log import ProtectingOnLog  # d3rlpy takes seconds to import

    return ProtectingOnLog(cast(Any, before), options, seed)


def _on_other_members(plan: Plan, scheduler: Scheduler, with_the_agent: bool) -> ReleaseFindings:
    """The same attacks, pooled over replicas, which the method makes from members drawn afresh.

    The shadows cannot serve: they share out the records between them, so each one's members follow from the others'.
    """
    options, records = plan.options, plan.trainer and plan.trainer.for_workers(plan.records)
    specs = [plan.specs([f"replica {n + 1}"], records, Stream.REPLICAS, n)[0] for n in range(options.shadows)]
    evidence = plan.evaluate(scheduler, {spec.label: spec for spec in specs})
    sides = {TARGET: plan.member} if with_the_agent else {}
    sides |= {spec.label: np.isin(plan.records.ids, spec.records.ids) for spec in specs}
    member, seeds, rows = np.array([*sides.values()]), (options.seed, Stream.ATTACKS), [*evidence.targets]
    each = [with_cross_fitted(evidence, rows.index(label), own, plan.unit, seeds)[0] for label, own in sides.items()]
    scores = {
        name: replace(first, values=np.vstack([own[name].values for own in each])) for name, first in each[0].items()
    }
    inside, access = owner_means(member, plan.unit) == 1, next(iter(evidence.targets.values())).access
    return judge_release(
        ReleaseEvidence(scores, inside, options.max_auc or 0, access=access, independent=True, gated=True)
    )


def _set_aside(folder: Path, outputs: Fields, failed: list[str]) -> Fields:
    """An agent that failed its gate must not lie where a script would pick up one that passed."""
    (folder / FAILED).mkdir()
    moved = {key: f"{FAILED.as_posix()}/{outputs[key]}" for key in failed if outputs.get(key)}
    for key, place in moved.items():
        (folder / outputs[key]).rename(folder / place)
    return outputs | moved


def _continue_ledger(
    history: History,
    plan: Protecting,
    options: ProtectOptions,
    agent: Entry,
    draft: Path,
    out: Path,
    outputs: Fields,
    outcome: Fields,
) -> Ledger:
    written = [Saved(draft / outputs[key], {}, {}) for key in ("agent", "onnx", "weights") if outputs.get(key)]
    step, ids = plan.for_the_ledger()
    step |= {"kind": "protect", "method": plan.protection["defense"]["kind"], "verdict": "exact", **outcome}
    step |= {"training": plan.protection, "privacy": spending(plan.trainer.defence.privacy(), agent)}
    step |= {
        "files": [file for saved in written for file in saved.files] + [*draft.glob(TRANSFORMER)],
        "released": [draft / outputs["onnx"]],
    }
    step["inputs"] = [*map(str, Saved(*locate(options.agent)).files), *step["inputs"]]
    return history.commit([step], ids, draft, out, open_saved_agent(written[0].path, trust_pickle=True))
