"""An online study from end to end: train, probe, attack, judge."""

from typing import Any

import numpy as np

from vestige.online import results
from vestige.online.plan import Plan, Stream, stream
from vestige.online.probe import Probe
from vestige.online.records import Record
from vestige.online.training import Agent, Training, train_agents
from vestige.scheduler import Scheduler
from vestige_analysis.attacks import run_attacks
from vestige_analysis.audit import audit
from vestige_analysis.signals import Shadow, Signals


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[dict[str, Any], dict[str, Any]]:
    """The results that are safe to pass on, and the private ones."""
    config, split = plan.config, len(plan.targets)
    agents = train_agents(plan, scheduler)
    signals = _probe("Probing the pool", plan, agents, plan.pool, scheduler)
    public_signals = _probe("Probing public records", plan, agents, plan.public, scheduler)

    # The attacks get the shadows' memberships. The targets' meet the scores only in `audit`.
    shadows = [Shadow(seen, slot.member) for seen, slot in zip(signals[split:], plan.shadows, strict=True)]
    scores = run_attacks(config.attacks, shadows, signals[:split], stream(config.seed, Stream.ATTACKS))
    member = np.array([slot.member for slot in plan.targets])
    findings = audit(scores, member, tolerated_auc=config.tolerated_auc, doubt=_doubt(agents))

    counts = {"trained": scheduler.computed[Training], "cached": scheduler.cached[Training]}
    public = findings | {"agents": counts} | results.aggregates(plan, agents, signals, public_signals)
    return public, public | results.secrets(plan, signals[0], scores, findings["strongest"])


def _probe(title: str, plan: Plan, agents: list[Agent], records: list[Record], scheduler: Scheduler) -> list[Signals]:
    config = plan.config
    probes = [
        Probe(agent.slot.name, plan.task, config.recipe, agent.weights, records, config.rollouts) for agent in agents
    ]
    entries = scheduler.complete(title, probes)
    return [Signals(**entries[probe.key].arrays) for probe in probes]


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
