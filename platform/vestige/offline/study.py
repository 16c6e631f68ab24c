"""An unlearning study from end to end: collect, train, unlearn, probe, audit."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.offline import results
from vestige.offline.cast import REFERENCE, Cast, Place
from vestige.offline.collection import trajectories_in
from vestige.offline.plan import Plan, Stream
from vestige.offline.probe import CriticFit, Evaluation, Probe
from vestige.offline.split import draw_split
from vestige.offline.training import Change, Training
from vestige.offline.trajectories import Trajectory
from vestige.planned import PlannedAgent
from vestige.scheduler import Scheduler
from vestige.store import Entry


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[dict[str, Any], dict[str, Any]]:
    """The results that are safe to pass on, and the private ones."""
    complete = scheduler.complete_each
    trajectories = _trajectories(plan, scheduler.complete("Collecting", plan.collections()).get)
    cast = Cast(plan, draw_split(plan, trajectories))
    fit = _critic_fit(cast)
    trained = complete("Training", {**cast.trainings, **cast.shard_trainings, (fit.label, 0): fit})
    orl_critic = fit.key, trained[fit.label, 0]
    agents = {place: trained[place] for place in cast.trainings} | cast.ensembles(trained)
    agents |= complete("Unlearning", cast.changes(agents))
    probes = complete("Probing", {place: _probe(cast, place, agents, orl_critic) for place in agents})
    returns = complete("Playing", {place: _play(cast, place, agents) for place in agents if place[0] in cast.suspects})

    public, secrets = results.gather(cast, agents, probes, returns, trajectories)
    public["agents"] = scheduler.counts(Training, Change)
    return public, public | secrets


def planned_agents(plan: Plan, get: Callable[[str], Entry | None]) -> dict[str, PlannedAgent]:
    cast = Cast(plan, draw_split(plan, _trajectories(plan, get)))
    trained = {place: get(job.key) or Entry({}, {"sha256": job.key}) for place, job in cast.trainings.items()}
    sizes: list[tuple[Training | Change, int]] = [
        (job, len(job.trajectories)) for job in (cast.trainings | cast.shard_trainings).values()
    ]
    sizes += [(job, len(job.retained) + len(job.forgotten)) for job in cast.changes(trained).values()]
    return {job.key: PlannedAgent(job.label, size, job.steps, bool(get(job.key))) for job, size in sizes}


def _trajectories(plan: Plan, get: Callable[[str], Entry | None]) -> list[Trajectory]:
    """A dry run collects nothing, and plans with blanks for what is missing."""
    if plan.dataset:
        return plan.dataset.usable
    blank = Trajectory(cell := np.zeros((1, 1), np.float32), cell, cell[0], True)
    parts = [(job, get(job.key)) for job in plan.collections()]
    return [one for job, entry in parts for one in (trajectories_in(entry) if entry else [blank] * len(job.episodes))]


def _critic_fit(cast: Cast) -> CriticFit:
    settings, actions = cast.plan.config.orl_auditor, cast.plan.task.action_space
    choices = int(actions.n) if isinstance(actions, spaces.Discrete) else 0
    everything = cast.split.rest + cast.split.pool
    return CriticFit(everything, settings.hidden, choices, settings.steps, cast.plan.seed(Stream.PROBES))


def _probe(cast: Cast, place: Place, agents: Mapping[Place, Entry], orl_critic: tuple[str, Entry]) -> Probe:
    settings, seed, judge = cast.plan.config.trajauditor, cast.plan.seed(Stream.PROBES), None
    if place[0] != REFERENCE:
        judge = agents[place if settings.critic == "own" else ("none", place[1])]
    pool = cast.split.pool
    return Probe(cast.label(place), agents[place], pool, orl_critic, seed, judge, settings.draws, settings.noise)


def _play(cast: Cast, place: Place, agents: Mapping[Place, Entry]) -> Evaluation:
    plan = cast.plan
    return Evaluation(cast.label(place), agents[place], plan.task, plan.config.rollouts, plan.seed(Stream.PROBES))
