"""An offline study from end to end: collect, train, probe, attack, judge."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vestige.agents.agent import RandomAgent
from vestige.probes.log_signals import logged_signals, probe_log
from vestige.probes.logged import log_signals
from vestige.probes.played import signals_in
from vestige.probes.rollouts import log_episodes
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Job, PlannedAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.runtime.settings import UNPUBLISHED
from vestige.runtime.store import Entry, content_key
from vestige.training.trainer import Get, Training, planned
from vestige.workflows.collection import collected
from vestige.workflows.offline.plan import Plan, Pool
from vestige.workflows.study.memberships import Stream
from vestige.workflows.study.results import beside_twin
from vestige.workflows.unlearning.probing import own_signals_job, returns_job
from vestige_analysis.attacks.columns import signal_columns
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, OfflineResult, Results, header
from vestige_analysis.signals import Access, Scores, Shadow, within
from vestige_analysis.stats.controls import owner_means
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.verdicts.release import judge_release

# Raise this when a change makes the same agent and trajectories give other signals.
PROBE_VERSION = 1
NOT_LEARNED = (
    "A target got less than halfway from random actions' return to the log's, so a failed attack says nothing about a "
    "trained agent. Raise agent.steps, or weaken the defence."
)


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[OfflineResult, Results]:
    """The results that are safe to pass on, and the private ones."""
    jobs = plan.collections()
    pool = plan.pool(collected(jobs, scheduler.complete("Collecting", jobs.values()).get))
    public, scores, secrets = _study(plan, pool, scheduler)
    if plan.twin:
        public["twin"], public["defense"] = beside_twin(plan.defence, public, _study(plan.twin, pool, scheduler)[0])
        public["privacy"] = plan.defence.privacy()
    public["agents"] = scheduler.counts(Training)
    member = plan.member[: plan.config.targets, : plan.config.records.audited]
    table = exposure_table([{"id": name} for name in pool.names], scores, member, public["strongest"])
    return public, {**public, "private": True, "config": plan.config.model_dump(), "records": table, **secrets}


def planned_agents(plan: Plan, get: Get) -> dict[str, PlannedAgent]:
    pool = plan.pool(collected(plan.collections(), get))
    return planned((job for arm in (plan.twin, plan) if arm for job in arm.trainings(pool)), get)


def _study(plan: Plan, pool: Pool, scheduler: Scheduler) -> tuple[OfflineResult, dict[str, Scores], Fields]:
    config, sizes, trainings = plan.config, plan.config.records, plan.trainings(pool)
    trained = scheduler.complete("Training", trainings)
    agents = {job.label: trained[job.key] for job in trainings}
    scores, access, signals = _attack(plan, pool, agents, scheduler)
    stored = {job.label: scheduler.store.shareable(job.key, trained[job.key]) for job in trainings}
    utility = _utility(plan, pool, dict([*agents.items()][: config.targets]), scheduler)
    competent = 2 * min(utility["returns"]) >= utility["random_return"] + utility["logged_return"]
    member, privacy = plan.member[: config.targets, : sizes.audited], plan.defence.privacy()
    # Only here do the targets' memberships meet the scores.
    findings = judge_release(
        scores,
        member,
        config.tolerated_auc,
        unfit=None if competent else NOT_LEARNED,
        canaries=sizes.canaries,
        independent=True,
        fair_coins=sizes.fair_coins,
        delta=(privacy and privacy["delta"]) or 0,
        access=access,
        noun="owner",
    )
    return (
        {
            "kind": "offline",
            **header("ray", "torch", "d3rlpy", "gymnasium"),
            **findings,
            "config": config.model_dump(exclude={**dict.fromkeys(UNPUBLISHED, True), "data": {"source", "columns"}}),
            "agents": {},
            "utility": utility,
            "training": {"competent": bool(competent), "steps": plan.defence.steps},
        },
        scores,
        {"signals": signals, "store": scheduler.store.place, "stored": stored},
    )


def _attack(
    plan: Plan, pool: Pool, agents: dict[str, Entry], scheduler: Scheduler
) -> tuple[dict[str, Scores], Access, Fields]:
    """Scores by owner, the most that the released agents show, and the signals by episode."""
    config, audited = plan.config, pool.owner < plan.config.records.audited
    episodes, owner, split = pool.episodes.where(audited), pool.owner[audited], config.targets
    jobs = [_probe_job(label, agent, episodes, derived(config.seed, Stream.PROBES)) for label, agent in agents.items()]
    probed = scheduler.complete("Probing", jobs)
    log = log_signals(episodes, int(getattr(plan.task.action_space, "n", 0)), config.agent.gamma)
    signals = [logged_signals(log, dict(probed[job.key].arrays)) for job in jobs]
    if plan.signals:
        own = [own_signals_job(label, agent, episodes, plan.signals) for label, agent in agents.items()]
        measured = scheduler.complete("Measuring your signals", own)
        signals, jobs = (
            [one.joined(signals_in(measured[job.key].arrays)) for one, job in zip(signals, own, strict=True)],
            jobs + own,
        )
    shadows = [*map(Shadow, signals[split:], plan.member[split:, owner])]
    keys, seed = [job.key for job in jobs], derived(config.seed, Stream.ATTACKS)
    possible = [one for one in plan.attacks if signals[0].shows(one.needs) and within(one.needs, plan.defence.access)]
    if not possible:
        raise UserError(
            "attacks: none of them can read what this agent shows. Add one that needs only its actions, such as "
            "calibrated-behaviour"
        )
    found = scheduler.complete_each(
        "Attacking", {one.name: one.job(shadows, signals[:split], seed, keys) for one in possible}
    )
    scores = {name: Scores(**entry.fields) for name, entry in found.items()}
    access = signals[0].access if within(signals[0].access, plan.defence.access) else plan.defence.access
    columns = signal_columns(
        [*agents], episodes.ids, [one.limited_to(access) for one in signals], plan.member[:, owner]
    )
    return {name: replace(one, values=owner_means(one.values, owner)) for name, one in scores.items()}, access, columns


def _probe_job(label: str, agent: Entry, episodes: Trajectories, seed: int) -> Job:
    def run() -> Iterator[Entry]:
        from vestige.agents.formats.d3 import of_entry  # only workers pay for importing d3rlpy

        saw = sorted({*agent.facts["saw"], *episodes.ids})
        yield Entry(probe_log(of_entry(agent, episodes), episodes, seed), {"saw": saw})

    how = {"log_signals_of": agent.facts["sha256"], "pool": episodes.identity, "seed": seed}
    return Job(label, content_key("probes", PROBE_VERSION, **how), run)


def _utility(plan: Plan, pool: Pool, targets: dict[str, Entry], scheduler: Scheduler) -> Fields:
    task, count, seed = plan.task, plan.config.rollouts, derived(plan.config.seed, Stream.PROBES)
    logged = [one.total_reward for one in pool.episodes]
    jobs = {label: returns_job(label, agent, task, count, seed, max(logged)) for label, agent in targets.items()}
    returns = [float(one.arrays["plain"].mean()) for one in scheduler.complete_each("Playing", jobs).values()]
    at_random = [one.total_reward for one in log_episodes(RandomAgent(task.action_space, seed), task, range(count))]
    means = {"return": returns, "logged_return": logged, "random_return": at_random}
    return {name: float(np.mean(each)) for name, each in means.items()} | {"returns": returns}
