"""An online study from end to end: train, probe, attack, judge."""

from typing import Any

import numpy as np

from vestige.online import results
from vestige.online.attacking import Attacking, scores_in
from vestige.online.plan import Plan, Stream, stream
from vestige.online.probe import Probe, signals_in
from vestige.online.training import Agent, Training, train_agents
from vestige.scheduler import Scheduler
from vestige_analysis.audit import audit
from vestige_analysis.signals import Scores, Shadow, Signals


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[dict[str, Any], dict[str, Any]]:
    """The results that are safe to pass on, and the private ones."""
    config = plan.config
    agents = train_agents(plan, scheduler)
    probes, signals = _probe(plan, agents, scheduler, public=False)
    _, public_signals = _probe(plan, agents, scheduler, public=True)

    # The attacks get the shadows' memberships. The targets' meet the scores only in `audit`.
    scores = _attack(plan, probes, signals, scheduler)
    member = np.array([slot.member for slot in plan.targets])
    findings = audit(
        scores, member, tolerated_auc=config.tolerated_auc, doubt=_doubt(agents), fair_coins=config.records.fair_coins
    )

    counts = {"trained": scheduler.computed[Training], "cached": scheduler.cached[Training]}
    public = findings | {"agents": counts} | results.aggregates(plan, agents, signals, public_signals)
    return public, public | results.secrets(plan, signals[0], scores, findings["strongest"])


def _probe(plan: Plan, agents: list[Agent], scheduler: Scheduler, public: bool) -> tuple[list[str], list[Signals]]:
    config, records = plan.config, plan.public if public else plan.pool
    probes = [
        Probe(agent.slot.name, plan.task, config.recipe, agent.weights, records, config.rollouts, returns_only=public)
        for agent in agents
    ]
    entries = scheduler.complete("Probing public records" if public else "Probing the pool", probes)
    return [probe.key for probe in probes], [signals_in(entries[probe.key]) for probe in probes]


def _attack(plan: Plan, probes: list[str], signals: list[Signals], scheduler: Scheduler) -> dict[str, Scores]:
    split, seed = len(plan.targets), int(stream(plan.config.seed, Stream.ATTACKS).integers(2**63))
    shadows = [Shadow(seen, slot.member) for seen, slot in zip(signals[split:], plan.shadows, strict=True)]
    jobs = [Attacking(name, code, shadows, signals[:split], probes, seed) for name, code in plan.attacks.items()]
    entries = scheduler.complete("Attacking", jobs)
    return {job.label: scores_in(entries[job.key]) for job in jobs}


def _doubt(agents: list[Agent]) -> str | None:
    """Why no verdict can be given, whatever the attacks find."""
    if agents[0].learned is None:
        return "This task names no return that counts as learning it. Set recipe.target_return."
    failed = [agent.slot.name for agent in agents if not agent.learned]
    if not failed:
        return None
    who = " and ".join(failed).capitalize() if len(failed) < 3 else f"{len(failed)} of the {len(agents)} agents"
    return (
        f"{who} never learned the task, so the attacks say nothing about a trained agent. "
        "Raise recipe.max_frames or recipe.attempts, or change the recipe."
    )
