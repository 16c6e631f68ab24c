"""An online study from end to end: train, probe, attack, judge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vestige.online import results
from vestige.online.agents import Agent, first_trainings, stored_attempts, train_agents
from vestige.online.attacking import Attacking, scores_in
from vestige.online.comparison import Results, compare
from vestige.online.competence import doubt
from vestige.online.plan import Plan, Stream
from vestige.online.probe import Probe, signals_in
from vestige.online.records import Record
from vestige.online.training import Training
from vestige.planned import PlannedAgent
from vestige.scheduler import Scheduler
from vestige.seeds import derived
from vestige.store import Entry
from vestige_analysis.attacks import ATTACKS
from vestige_analysis.audit import audit
from vestige_analysis.signals import Scores, Shadow, Signals


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[Results, Results]:
    """The results that are safe to pass on, and the private ones."""
    privacy = plan.defence.privacy()
    public, agents, signals, scores = _audit(plan, scheduler, delta=(privacy and privacy["delta"]) or 0)
    if plan.twin:
        public |= {"privacy": privacy} | compare(plan, public, _audit(plan.twin, scheduler, delta=0)[0])
    public["agents"] = scheduler.counts(Training)
    return public, public | results.secrets(plan, agents, signals[0], scores, public["strongest"])


def planned_agents(plan: Plan, get: Callable[[str], Entry | None]) -> dict[str, PlannedAgent]:
    trainings = {job.key: job for arm in (plan.twin, plan) if arm for job in first_trainings(arm)}
    pending = [(first, stored_attempts(first, get)[1]) for first in trainings.values()]
    return {
        job.key: PlannedAgent((due or job).label, len(job.members), job.recipe.max_frames, not due)
        for job, due in pending
    }


def _audit(
    plan: Plan, scheduler: Scheduler, delta: float
) -> tuple[Results, list[Agent], list[Signals], dict[str, Scores]]:
    config = plan.config
    agents = train_agents(plan, scheduler)
    once = _probe("Probing the pool", plan, agents, plan.pool, scheduler)
    again = _probe("Asking again", plan, agents, plan.pool, scheduler, repeated=True) if _repeats(plan) else once
    public = _probe("Probing public records", plan, agents, plan.public, scheduler, returns_only=True)

    # The attacks get the shadows' memberships. The targets' meet the scores only in `audit`.
    scores = _attack(plan, once, again, scheduler)
    findings = audit(
        scores,
        np.array([slot.member for slot in plan.targets]),
        tolerated_auc=config.tolerated_auc,
        doubt=doubt(plan, agents, once.signals),
        fair_coins=config.records.fair_coins,
        delta=delta,
        access=plan.defence.access,
    )
    return findings | results.aggregates(plan, agents, once.signals, public.signals), agents, once.signals, scores


class Probed(NamedTuple):
    keys: list[str]
    signals: list[Signals]  # of the targets, then of the shadows


def _probe(
    title: str, plan: Plan, agents: list[Agent], records: list[Record], scheduler: Scheduler, **how: bool
) -> Probed:
    recipe, rollouts = plan.config.recipe, plan.config.rollouts
    probes = [
        Probe(agent.slot.name, plan.task, recipe, agent.weights, records, rollouts, defence=plan.defence, **how)
        for agent in agents
    ]
    entries = scheduler.complete(title, probes)
    return Probed([probe.key for probe in probes], [signals_in(entries[probe.key]) for probe in probes])


def _repeats(plan: Plan) -> list[str]:
    """The attacks that gain from asking again."""
    return [name for name in plan.attacks if name in ATTACKS and ATTACKS[name].repeats and plan.defence.release_facts()]


def _attack(plan: Plan, once: Probed, again: Probed, scheduler: Scheduler) -> dict[str, Scores]:
    split, seed = len(plan.targets), derived(plan.config.seed, Stream.ATTACKS)
    jobs = []
    for name, code in plan.attacks.items():
        keys, signals = again if name in _repeats(plan) else once
        shadows = [Shadow(seen, slot.member) for seen, slot in zip(signals[split:], plan.shadows, strict=True)]
        jobs.append(Attacking(name, code, shadows, signals[:split], keys, seed))
    entries = scheduler.complete("Attacking", jobs)
    return {job.label: scores_in(entries[job.key]) for job in jobs}
