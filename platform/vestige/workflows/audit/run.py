"""The audit of a user's agent from end to end: probe, train shadows, attack, judge, export."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from vestige.agents.agent import RandomAgent
from vestige.agents.formats import open_agent
from vestige.agents.outside import NORM_SUFFIX
from vestige.probes.played import probe_starts, signals_in, without_flat_critic
from vestige.runtime.run import Run
from vestige.runtime.seeds import derived, stream
from vestige.training.trainer import Training, planned
from vestige.workflows.attacks import NamedAttack
from vestige.workflows.audit.plan import WITH_SHADOWS, Options, Plan, Stream, make_plan
from vestige.workflows.study.results import PACKAGES, pictures
from vestige_analysis.attacks.cross_fit import without_shadows
from vestige_analysis.errors import Failure, UserError
from vestige_analysis.reports import run_folder
from vestige_analysis.results import AuditFindings, AuditResult, Fields, Results, header
from vestige_analysis.signals import LEVELS, Scores, Shadow, Signals
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.verdicts.own_agent import Sample, judge_own_agent

EXPORT_CHECKS = 50  # records on which an export must act the same


def audit(options: Options, run: Run) -> Results:
    plan = make_plan(options)
    agent, lists, jobs = plan.agent, plan.lists, [job for job, _ in plan.shadows]
    run.console.print(plan.summary())
    if run.dry_run:
        return {"planned": [*planned(jobs, run.store.get).values()]}
    run_folder.prepare(run.out)
    rng = np.random.default_rng(plan.probe_seed)
    target = signals_in(without_flat_critic(probe_starts(agent, lists.starts, plan.rollouts, rng)))
    at_random = plan.play(RandomAgent(agent.action_space, plan.probe_seed), lists.starts)
    shadows, counts = _shadows(plan, run) if jobs else ([], {"trained": 0, "cached": 0})
    features = np.hstack([lists.starts.features().astype(np.float32), at_random["returns"], at_random["lengths"]])
    sample = Sample(lists.member, lists.unit, features)
    scores = _attack(plan, target, shadows, sample)
    noun = "owner" if lists.starts.owners else "map" if lists.starts.task.minigrid else "record"
    chance = at_random["returns"]
    findings = judge_own_agent(scores, sample, target, shadows, chance, options.max_auc, noun, agent.unchecked)
    public = _public(plan, findings, counts)
    if options.export_policy:
        _export(plan, options.export_policy)
    run.write(public, {**public, **_secrets(plan, scores, sample.inside, public)})
    return public


def _shadows(plan: Plan, run: Run) -> tuple[list[Shadow], dict[str, int]]:
    with run.scheduler() as scheduler:
        entries = scheduler.complete("Training shadows", [job for job, _ in plan.shadows])
    shadows = [Shadow(signals_in(entries[job.key].arrays), member) for job, member in plan.shadows]
    return shadows, scheduler.counts(Training)


def _attack(plan: Plan, target: Signals, shadows: list[Shadow], sample: Sample) -> dict[str, Scores]:
    """Scores by unit, from every usual attack that the agent's answers allow, and from those that were asked for."""
    for level in [level for level in LEVELS if target.shows(level)]:
        if not all(one.signals.shows(level) for one in shadows):
            raise UserError(f"the agent shows its {level}, and a shadow does not: --train must give its like")
    usual = [one for one in map(NamedAttack.find, WITH_SHADOWS) if shadows and target.shows(one.needs)]
    seed = derived(plan.options.seed, Stream.ATTACKS)
    found = {one.name: one(shadows, [target], seed) for one in usual + plan.attacks}
    scores = {name: replace(one, values=sample.means(one.values)) for name, one in found.items()}
    return scores | without_shadows(target, sample.unit, sample.inside, stream(plan.options.seed, Stream.ATTACKS))


def _public(plan: Plan, findings: AuditFindings, counts: dict[str, int]) -> AuditResult:
    agent, options = plan.agent, plan.options
    # A path, or the name of a user's module or task, may name a customer.
    config = options.model_dump(include={"step_limit", "expected_return", "max_auc"})
    exports = {"exportable": bool(agent.export), "exported": bool(options.export_policy)}
    return {
        "kind": "audit",
        **header(*PACKAGES),
        **findings,
        "config": config | {"rollouts": plan.rollouts, "shadows": len(plan.shadows)},
        "agents": counts,
        "simulator": "compiled" if plan.lists.starts.task.family else "gymnasium",
        "lists": plan.lists.counts,
        "subject": {"format": agent.format, "contents": agent.contents, **exports},
    }


def _secrets(plan: Plan, scores: dict[str, Scores], member: np.ndarray, public: Results) -> Fields:
    starts = plan.lists.starts
    names: list[Fields] = [{"id": str(one.file)} if one.file else {"id": one.id, "seed": one.seed} for one in starts]
    if starts.owners:
        names = [{"id": starts.owners[starts[first].id]} for first in np.unique(plan.lists.unit, return_index=True)[1]]
    table = exposure_table(names, scores, member[None], public["strongest"])
    config = plan.options.model_dump(mode="json") | public["config"]
    return {"private": True, "records": table, "pictures": pictures(table, starts), "config": config}


def _export(plan: Plan, path: Path) -> None:
    """The files appear only once a copy that was loaded from them has played the very same episodes."""
    starts = plan.lists.starts[:EXPORT_CHECKS]
    before = plan.play(plan.agent, starts)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        assert plan.agent.export
        plan.agent.export(draft := Path(scratch, path.name))
        copy = open_agent(str(draft), next(Path(scratch).glob(f"*{NORM_SUFFIX}"), None), trust_pickle=True)
        after = plan.play(copy.fit(starts.task), starts)
        if not np.array_equal(before["probabilities"], after["probabilities"]) or np.ptp(after.get("values", 0)):
            raise Failure("the exported policy does not act the same, or still has a critic, so it was not written")
        for file in Path(scratch).iterdir():
            shutil.move(file, path.parent)
