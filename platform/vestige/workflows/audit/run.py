"""The audit of a user's agent: open it, evaluate, judge."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from typing import cast

from gymnasium.spaces import Discrete

from vestige.agents.formats import open_agent
from vestige.agents.outside import OutsideAgent
from vestige.agents.outside_ensemble import SavedAgent, open_saved_agent
from vestige.agents.saved import locate
from vestige.runtime.run import Run
from vestige.runtime.store import Store
from vestige.training.trainer import Training, planned
from vestige.workflows.audit import export
from vestige.workflows.audit.in_environment import InEnvironment, in_environment
from vestige.workflows.audit.options import AuditedOptions, AuditOptions, Stream
from vestige.workflows.audit.plan import OWN, TARGET, Plan, Scored
from vestige.workflows.evaluate.attacks import needs_shadows
from vestige.workflows.evaluate.scores import SingleSignals, signal_table, with_cross_fitted
from vestige.workflows.history.history import NO_LEDGER, History, history_of, today
from vestige.workflows.study.results import PACKAGES
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import Evidence
from vestige_analysis.reports import run_folder
from vestige_analysis.results import Fields, Results, header
from vestige_analysis.results.audit import AuditResult
from vestige_analysis.signals import LEVELS
from vestige_analysis.stats.controls import owner_means
from vestige_analysis.stats.exposure import outscoring
from vestige_analysis.verdicts.leaks import outcomes_in, standing_out
from vestige_analysis.verdicts.release import RELEASES, judge_release
from vestige_analysis.verdicts.severity import severity


def audit(options: AuditOptions, run: Run, of_a_study: OutsideAgent | None = None) -> Results:
    if of_a_study:
        agent, history = of_a_study, History(NO_LEDGER, "", "a study", [run.store])
    else:
        agent, history = open_audited(options, run.store, makes_an_agent=False)
    if options.export_policy:
        export.check(agent, options.export_policy)
    plan = plan_audit(options, agent, history)
    run.console.print(summary(plan))
    if run.dry_run:
        return {"planned": [*planned(plan.jobs(), run.store.get).values()]}
    run_folder.prepare(run.out)
    with run.scheduler() as scheduler:
        public, private = examine(plan, plan.evaluate(scheduler), scheduler.counts(Training))
    if options.export_policy:
        history.note_export(export.export_policy(cast(InEnvironment, plan), options.export_policy))
        public["subject"]["exported"] = True
    run.write(public, private)
    history.note_run(run.out, plan.traces, audit=for_the_ledger(history.agent, public))
    return public


def open_audited(options: AuditedOptions, store: Store, makes_an_agent: bool) -> tuple[OutsideAgent, History]:
    path, files, ensemble = locate(options.agent)
    if ensemble:  # it is audited as one agent
        agent = open_agent(str(path), options.vecnormalize, options.trust_pickle)
        saved = SavedAgent(path, dict.fromkeys(files, agent), ensemble)
    else:
        saved = open_saved_agent(options.agent, options.trust_pickle, options.vecnormalize)
    history = history_of(saved, store, options.ledger, needed=makes_an_agent)
    if saved.first.format == "d3rlpy" and history.ledger.gave(saved) and history.ledger.requests[-1].get("privacy"):
        saved.first.contents = []  # the guarantee covers its scalers
    return saved.first, history


def plan_audit(options: AuditedOptions, agent: OutsideAgent, history: History) -> Plan:
    plan: Plan
    if options.on_log:
        from vestige.workflows.audit.on_log import on_log  # d3rlpy takes seconds to import

        plan = on_log(options, agent, history)
    else:
        plan = in_environment(options, agent, history)
    if not plan.shadows and (name := next(filter(needs_shadows, options.attacks), None)):
        advice = "pass --trainer, which makes them" if options.shadows else "--shadows cannot be 0"
        raise UserError(f"the attack {name} learns from shadow agents: {advice}")
    return plan


def summary(plan: Plan) -> str:
    return "\n".join([*plan.summary(), *plan.agent.notes, *filter(None, [plan.agent.unchecked])])


def examine(plan: Plan, evidence: Evidence, counts: dict[str, int]) -> tuple[AuditResult, Results]:
    """The results that are safe to pass on, and the private ones. Only here does the agent's membership meet scores."""
    by_unit, by_record = with_cross_fitted(evidence, 0, plan.member, plan.unit, (plan.options.seed, Stream.ATTACKS))
    target = evidence.targets[TARGET]
    scored = Scored(
        target, [*evidence.shadows.values()], by_unit, by_record, plan.single_signals(target), evidence.targets.get(OWN)
    )
    public = _public(plan, scored, counts)
    private = plan.private_results(scored, public) | _standing_out(plan, scored, public)
    private["signals"] = signal_table(replace(evidence, targets={TARGET: target}), plan.records, plan.member[None])
    return public, {**public, **private, "private": True, "config": plan.options.described() | public["config"]}


def for_the_ledger(agent: str, public: Results) -> Fields:
    best, inference = public["attacks"][public["strongest"]], public.get("inference", {})
    return {
        "id": secrets.token_hex(8),
        "date": today(),
        "time": datetime.now(UTC).isoformat(),
        "agent": agent,
        **{key: public[key] for key in ("verdict", "basis", "severity", "noun")},
        **{key: best[key] for key in ("auc", "auc_interval")},
        **{key: public["sample"][key] for key in ("members", "non_members")},
        "attacks": len(public["attacks"]),
        "shadows": public["config"]["shadows"],
        "access": max((own["needs"] or "actions" for own in public["attacks"].values()), key=LEVELS.index),
        "inference": {column: own["verdict"] for column, own in inference.items()},
        "regurgitation": public.get("regurgitation", {}).get("verdict"),
        "unlike": public["basis"] != "method" and public["agent_free_control"]["auc_interval"][0] > 0.5,
        "version": public["versions"]["vestige"],
    }


def _standing_out(plan: Plan, scored: Scored, public: Results) -> Fields:
    """The members behind the clearest of the surest guesses. Some may lie outside the sample of exposure.csv."""
    for outcome, test in standing_out(outcomes_in(public)):
        if test["detected"] and public["verdict"] == "leaks":
            sampled = SingleSignals(
                dict(scored.by_unit), owner_means(plan.member[None], plan.unit) == 1, plan.unit_names
            )
            found, accused = sampled if outcome.name in scored.by_unit else scored.singles, test["false_accusations"]
            ids = outscoring(found.scores[outcome.name], found.member, found.names, accused)
            return {"standing_out": {"attack": outcome.name, "false_accusations": accused, "ids": ids}}
    return {}


def _public(plan: Plan, scored: Scored, counts: dict[str, int]) -> AuditResult:
    agent, options, described = plan.agent, plan.options, plan.described()
    released = RELEASES[getattr(options, "release", None) or "weights"]
    # A Q network is the agent's policy, and cannot be held back.
    only_q = "q" in agent.provides and "policy" not in agent.provides and isinstance(agent.action_space, Discrete)
    released = "values" if only_q and released == "probabilities" else released
    findings = judge_release(evidence := replace(plan.release_evidence(scored), released=released))
    # A path, or the name of a user's module or task, may name a customer.
    config = options.model_dump(include={"step_limit", "expected_return", "max_auc"}) | described.pop("config")
    subject: Fields = {"format": agent.format, "contents": agent.contents, "notes": agent.notes}
    subject |= {"exportable": bool(agent.export and not options.on_log), "exported": False}
    if only_q:
        (findings["release"] or {}).pop("policy", None)
    result = {"kind": "audit", **header(*PACKAGES), "gate": None, **findings, **evidence.measures, **described}
    result |= {"basis": "method" if options.of_the_method else "agent", "severity": severity(findings)}
    return cast(
        AuditResult, result | {"config": config | {"shadows": plan.shadows}, "agents": counts, "subject": subject}
    )
