"""The audit of a user's agent from end to end: probe, train shadows, attack, judge, export."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from gymnasium.spaces import Discrete

from vestige.agents.formats import open_agent
from vestige.agents.outside import OutsideAgent
from vestige.runtime.run import Run
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived, stream
from vestige.training.trainer import Training, planned
from vestige.workflows.attacks import NamedAttack
from vestige.workflows.audit.export import export_policy
from vestige.workflows.audit.in_environment import InEnvironment, in_environment
from vestige.workflows.audit.options import AS_THEY_STAND, Options, Stream
from vestige.workflows.audit.plan import Plan
from vestige.workflows.study.results import PACKAGES
from vestige_analysis.attacks.columns import signal_columns
from vestige_analysis.attacks.cross_fit import without_shadows
from vestige_analysis.attacks.single_signals import SingleSignals
from vestige_analysis.errors import UserError
from vestige_analysis.reports import run_folder
from vestige_analysis.results import AuditFindings, AuditResult, Fields, Results, header
from vestige_analysis.signals import Scores, Shadow, Signals, in_common
from vestige_analysis.stats.controls import owner_means
from vestige_analysis.stats.exposure import outscoring
from vestige_analysis.verdicts.leaks import outcomes_in, standing_out


def audit(options: Options, run: Run, opened: OutsideAgent | None = None) -> Results:
    asked, plan = prepared(options, opened)
    run.console.print(summary(plan))
    if run.dry_run:
        return {"planned": [*planned([job for job, _ in plan.shadows], run.store.get).values()]}
    run_folder.prepare(run.out)
    target, shadows, counts = probed(plan), list[Shadow](), {"trained": 0, "cached": 0}
    if plan.shadows:
        with run.scheduler() as scheduler:
            shadows, counts = shadows_of(plan, target, scheduler), scheduler.counts(Training)
    public, private = examine(plan, asked, target, shadows, counts)
    if options.export_policy:
        export_policy(cast(InEnvironment, plan), options.export_policy)
    run.write(public, private)
    return public


def prepared(options: Options, opened: OutsideAgent | None = None) -> tuple[list[NamedAttack], Plan]:
    """The further attacks that were asked for, and the plan."""
    asked = [NamedAttack.find(name, options.parameters) for name in options.attacks if name not in AS_THEY_STAND]
    agent = opened or open_agent(options.agent, options.vecnormalize, options.trust_pickle)
    if options.env:
        return asked, in_environment(options, agent)
    from vestige.workflows.audit.on_log import on_log  # d3rlpy takes seconds to import

    return asked, on_log(options, agent)


def summary(plan: Plan) -> str:
    return "\n".join([*plan.summary(), *plan.agent.notes, *filter(None, [plan.agent.unchecked])])


def probed(plan: Plan) -> Signals:
    torch.default_generator.manual_seed(plan.options.probe_seed)  # an agent may draw its own actions
    return plan.probe()


def shadows_of(plan: Plan, target: Signals, scheduler: Scheduler, title: str | None = None) -> list[Shadow]:
    title = title or ("Training references" if plan.options.dataset else "Training shadows")
    entries = scheduler.complete(title, [job for job, _ in plan.shadows])
    return [Shadow(plan.signals_of(entries.pop(job.key), target), member) for job, member in plan.shadows]


def examine(
    plan: Plan, asked: list[NamedAttack], target: Signals, shadows: list[Shadow], counts: dict[str, int]
) -> tuple[Results, Results]:
    """The results that are safe to pass on, and the private ones."""
    by_unit, by_record = attack(plan, asked, target, shadows)
    singles = plan.single_signals(target)
    public = _public(plan, plan.judge(by_unit, by_record, singles, target, shadows), counts)
    config = plan.options.model_dump(mode="json") | public["config"]
    secrets = plan.secrets(by_unit, by_record, target, shadows, public) | _standing_out(plan, by_unit, singles, public)
    names, everyone = ["target 1", *(job.label for job, _ in plan.shadows)], [Shadow(target, plan.member), *shadows]
    secrets["signals"] = signal_columns(
        names, plan.record_ids, [one.signals for one in everyone], np.array([one.member for one in everyone])
    )
    return public, {**public, **secrets, "private": True, "config": config}


def _standing_out(plan: Plan, by_unit: dict[str, Scores], singles: SingleSignals, public: Results) -> Fields:
    """The members behind the clearest of the surest guesses. Some may lie outside the sample of exposure.csv."""
    for outcome, test in standing_out(outcomes_in(public)):
        if test["detected"] and public["verdict"] == "leaks":
            sampled = SingleSignals(by_unit, owner_means(plan.member[None], plan.unit) == 1, plan.unit_names)
            found, accused = sampled if outcome.name in by_unit else singles, test["false_accusations"]
            ids = outscoring(found.scores[outcome.name], found.member, found.names, accused)
            return {"standing_out": {"attack": outcome.name, "false_accusations": accused, "ids": ids}}
    return {}


def attack(
    plan: Plan, asked: list[NamedAttack], target: Signals, shadows: list[Shadow]
) -> tuple[dict[str, Scores], dict[str, Scores]]:
    """Scores by unit and by record, from every usual attack that the answers allow, and those that were asked for."""
    shared, *others = in_common([target, *(one.signals for one in shadows)])
    alike = [replace(one, signals=signals) for one, signals in zip(shadows, others, strict=True)]
    for one in [one for one in asked if target.shows(one.needs) and not shared.shows(one.needs)]:
        raise UserError(f"the attack {one.name} needs references that show their {one.needs}: pass --trainer")
    usual = [one for one in map(NamedAttack.find, plan.usual_attacks) if shadows and shared.shows(one.needs)]
    seed = derived(plan.options.seed, Stream.ATTACKS)
    found = {name: one(alike, [shared], seed) for name, one in {one.name: one for one in usual + asked}.items()}
    by_unit = {name: replace(one, values=owner_means(one.values, plan.unit)) for name, one in found.items()}
    each, inside = np.arange(len(plan.unit)), owner_means(plan.member[None], plan.unit)[0] == 1
    by_unit |= without_shadows(target, plan.unit, inside, stream(plan.options.seed, Stream.ATTACKS))
    found |= without_shadows(target, each, plan.member, stream(plan.options.seed, Stream.ATTACKS), together=plan.unit)
    return by_unit, found


def _public(plan: Plan, findings: AuditFindings, counts: dict[str, int]) -> Results:
    agent, options, described = plan.agent, plan.options, plan.described()
    # A path, or the name of a user's module or task, may name a customer.
    config = options.model_dump(include={"step_limit", "expected_return", "max_auc"}) | described.pop("config")
    subject: Fields = {"format": agent.format, "contents": agent.contents, "notes": agent.notes}
    subject |= {"exportable": bool(agent.export and options.env), "exported": bool(options.export_policy)}
    if "q" in agent.provides and "policy" not in agent.provides and isinstance(agent.action_space, Discrete):
        (findings["release"] or {}).pop("policy", None)  # its Q network is its policy, and cannot be held back
    result: AuditResult = {
        "kind": "audit",
        **header(*PACKAGES),
        **findings,
        "config": config | {"shadows": len(plan.shadows)},
        "agents": counts,
        "simulator": described.pop("simulator"),
        "lists": described.pop("lists"),
        "subject": subject,
    }
    return {**result, **described}
