"""`protect` from end to end: audit, train with the defence, audit again, write."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np

from vestige.records.tasks import offline_task
from vestige.runtime.new_folders import check_empty, whole_or_nothing
from vestige.runtime.run import Run
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import stream
from vestige.training.trainer import Training, planned
from vestige.workflows.audit import run as audit
from vestige.workflows.audit.in_environment import InEnvironment
from vestige.workflows.audit.options import Options
from vestige.workflows.audit.plan import Plan
from vestige.workflows.protection.in_environment import ProtectionInEnvironment
from vestige.workflows.protection.protection import Protection, Request, Stream
from vestige.workflows.study.results import description_of
from vestige_analysis.errors import UserError
from vestige_analysis.reports import run_folder
from vestige_analysis.results import Fields, ProtectionResult, Results
from vestige_analysis.signals import Scores, Shadow
from vestige_analysis.stats.controls import owner_means
from vestige_analysis.verdicts import protection as verdicts
from vestige_analysis.verdicts.deletion import TOLERATED_LOSS, lost_return
from vestige_analysis.verdicts.release import judge_release

FAILED = f"{run_folder.PRIVATE}/failed"


def protect(options: Options, request: Request, run: Run) -> Results:
    if options.shadows < 2 or not options.max_auc:
        raise UserError("protect audits its own result, so it needs --shadows of 2 or more, and --max-auc")
    if not find_spec("onnx"):
        raise UserError("writing ONNX needs its library: pip install onnx")
    check_empty(out := run.out.expanduser().absolute())
    asked, plan = audit.prepared(options)
    defended, seed = _protection(plan, request), options.seed
    shadows = defended.like_it("protected shadow {}", options.shadows, stream(seed, Stream.SHADOWS))
    method = f"A new agent is trained with {defended.settings.kind}, and so are {options.shadows} shadows."
    run.console.print(audit.summary(plan), method, *defended.notes, sep="\n")
    if run.dry_run:
        jobs = [*(job for job, _ in plan.shadows), defended.training, *(job for job, _ in shadows)]
        return {"planned": [*planned(jobs, run.store.get).values()]}
    with whole_or_nothing(out) as draft, run.scheduler() as scheduler:
        run_folder.prepare(draft)
        target = audit.probed(plan)
        before = audit.examine(
            plan, asked, target, audit.shadows_of(plan, target, scheduler), scheduler.counts(Training)
        )
        run.console.print(f"Before: {before[0]['verdict']}")
        trained = scheduler.complete("Protecting", [defended.training, *(job for job, _ in shadows)])
        plan = defended.plan_after(agent := trained[defended.training.key], shadows)
        target = audit.probed(plan)
        asked, alike = [one for one in asked if target.shows(one.needs)], audit.shadows_of(plan, target, scheduler)
        after = audit.examine(plan, asked, target, alike, scheduler.counts(Training))
        cost, learned = defended.cost(agent, before[0], after[0])
        replicas = None
        if learned and verdicts.undecided(after[0]):
            run.console.print("So few records cannot decide the gate, so the method is tried on other members too.")
            replicas = _replicas(defended, plan, asked, target, alike, scheduler)
        outputs, copied = defended.write(agent, draft)
        stages = {"before": before, "after": after}
        stages |= (
            {"copy": audit.examine(copied, asked, audit.probed(copied), alike, after[0]["agents"])} if copied else {}
        )
        for name, (public, private) in stages.items():
            run_folder.prepare(folder := draft / run_folder.PRIVATE / name)
            run_folder.write_run(folder, public, private)
        copy, settings = stages["copy"][0] if copied else None, defended.settings.model_dump(exclude_none=True)
        returns = [one["utility"]["non_member_return"] for one in (copy, after[0])] if copy else None
        if returns and lost_return(returns[0], returns[1], TOLERATED_LOSS):
            defended.notes.append("Your own network copies it badly, so prefer the ONNX file.")
        gate = verdicts.gate(defended.settings.kind, after[0], replicas, copy, learned)
        if not gate["passed"]:
            only_the_copy = verdicts.gate(defended.settings.kind, after[0], replicas, None, learned)["passed"]
            outputs = _set_aside(draft, outputs, ["agent"] if only_the_copy else ["onnx", "agent"])
        privacy = defended.defence.privacy()
        published = {"generator": "your own", "unit": privacy and privacy["unit"]}
        result: ProtectionResult = {
            "kind": "protection",
            "format": after[0]["format"],
            "versions": after[0]["versions"],
            "config": {"defense": {key: published.get(key, value) for key, value in settings.items()}},
            "agents": scheduler.counts(Training),
            "method": defended.settings.kind,
            "description": description_of(defended.defence),
            "gate": gate,
            "before": before[0],
            "after": after[0],
            "replicas": replicas,
            "copy": copy,
            "cost": cost,
            "privacy": privacy,
            "outputs": outputs,
            "notes": defended.notes,
        }
        config = options.model_dump(mode="json") | {"defense": settings, "training_seed": request.seed}
        run_folder.write_run(draft, result, {**result, "private": True, "config": config})
    return result


def _set_aside(folder: Path, outputs: Fields, failed: list[str]) -> Fields:
    """An agent that failed its gate must not lie where a script would pick up one that passed."""
    (folder / FAILED).mkdir()
    moved = {key: f"{FAILED}/{outputs[key]}" for key in failed if outputs[key]}
    for key, place in moved.items():
        (folder / outputs[key]).rename(folder / place)
    return outputs | moved


def _protection(plan: Plan, request: Request) -> Protection:
    if isinstance(plan, InEnvironment):
        return ProtectionInEnvironment(plan, request)
    from vestige.workflows.protection.on_log import ProtectionOnLog  # d3rlpy takes seconds to import

    if request.step_limit and not request.env:
        raise UserError("--step-limit goes with --env, since it limits the episodes in which the return is measured")
    task = offline_task(request.env, request.step_limit) if request.env else None
    return ProtectionOnLog(cast(Any, plan), request, task)


def _replicas(
    defended: Protection, plan: Plan, asked: list, target: Any, shadows: list[Shadow], scheduler: Scheduler
) -> Results:
    """The same attacks, pooled over the agent and over others that the method makes from members drawn afresh.

    The shadows cannot serve: they share out the records between them, so each one's members follow from the others'.
    """
    options = plan.options
    rngs = [stream(options.seed, Stream.REPLICAS, number) for number in range(options.shadows)]
    jobs = [defended.like_it(f"replica {number + 1}", 1, rng)[0] for number, rng in enumerate(rngs)]
    others = audit.shadows_of(replace(plan, shadows=jobs), target, scheduler, "Training replicas")
    everyone = [Shadow(target, plan.member), *others]
    each = [audit.attack(replace(plan, member=one.member), asked, one.signals, shadows)[0] for one in everyone]
    scores: dict[str, Scores] = {
        name: replace(first, values=np.vstack([own[name].values for own in each])) for name, first in each[0].items()
    }
    member = owner_means(np.array([one.member for one in everyone]), plan.unit) == 1
    return judge_release(scores, member, options.max_auc or 0, independent=True, access=target.access, gated=True)
