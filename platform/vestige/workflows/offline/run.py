"""An offline study from end to end: collect, evaluate, judge."""

from functools import partial

import numpy as np

from vestige.agents.agent import RandomAgent
from vestige.agents.rollouts import log_episodes
from vestige.runtime.jobs import PlannedAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.runtime.settings import UNPUBLISHED
from vestige.runtime.store import Entry
from vestige.training.trainer import Get, Training, planned
from vestige.workflows import splits
from vestige.workflows.collection import collected
from vestige.workflows.evaluate.probing import Probing
from vestige.workflows.evaluate.run import evaluate
from vestige.workflows.evaluate.scores import by_unit, signal_table
from vestige.workflows.offline.plan import Plan, Pool
from vestige.workflows.returns import returns_job
from vestige.workflows.study.memberships import Stream
from vestige.workflows.study.results import beside_twin
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import ReleaseEvidence
from vestige_analysis.results import Fields, Results, header
from vestige_analysis.results.study import OfflineResult, OfflineUtility
from vestige_analysis.signals import Scores, within
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.verdicts.release import judge_release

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
    arms = filter(None, (plan.twin, plan))
    return planned((job for arm in arms for job in arm.trainer.jobs(dict(enumerate(arm.specs(pool)))).values()), get)


def _study(plan: Plan, pool: Pool, scheduler: Scheduler) -> tuple[OfflineResult, dict[str, Scores], Fields]:
    config, sizes, specs = plan.config, plan.config.records, plan.specs(pool)
    audited, targets = pool.owner < sizes.audited, {spec.label: spec for spec in specs[: config.targets]}
    episodes, owner = pool.episodes.where(audited), pool.owner[audited]
    seeds = derived(config.seed, Stream.PROBES), derived(config.seed, Stream.ATTACKS)
    probing = Probing(*seeds, signals=plan.signals, gamma=config.agent.gamma, stored=True)
    shadows = partial(splits.given, specs[config.targets :])
    evidence = evaluate(targets, episodes, plan.trainer, shadows, plan.attacks, probing, scheduler)
    if not evidence.scores:
        raise UserError(
            "attacks: none of them can read what this agent shows. Add one that needs only its actions, such as "
            "calibrated-behaviour"
        )
    scores, shown = by_unit(evidence.scores, owner), evidence.targets[specs[0].label].access
    access = shown if within(shown, plan.defence.access) else plan.defence.access
    signals = signal_table(evidence, episodes, plan.member[: config.targets, owner], access)
    trainings = plan.trainer.jobs({spec.label: spec for spec in specs})
    agents = scheduler.complete_each("Training", trainings)
    stored = {label: scheduler.store.shareable(trainings[label].key, agent) for label, agent in agents.items()}
    utility = _utility(plan, pool, {label: agents[label] for label in targets}, scheduler)
    competent = 2 * min(utility["returns"]) >= utility["random_return"] + utility["logged_return"]
    member, privacy = plan.member[: config.targets, : sizes.audited], plan.defence.privacy()
    # Only here do the targets' memberships meet the scores.
    findings = judge_release(
        ReleaseEvidence(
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
    )
    return (
        {
            "kind": "offline",
            **header("ray", "torch", "d3rlpy", "gymnasium"),
            **findings,
            "config": config.model_dump(exclude={**dict.fromkeys(UNPUBLISHED, True), "data": {"source", "columns"}}),
            "agents": {},
            "utility": utility,
            "training": {"competent": bool(competent), "steps": plan.trainer.steps},
        },
        scores,
        {"signals": signals, "store": scheduler.store.place, "stored": stored},
    )


def _utility(plan: Plan, pool: Pool, targets: dict[str, Entry], scheduler: Scheduler) -> OfflineUtility:
    task, count, seed = plan.task, plan.config.rollouts, derived(plan.config.seed, Stream.PROBES)
    logged = [episode.total_reward for episode in pool.episodes]
    jobs = {label: returns_job(label, agent, task, count, seed, max(logged)) for label, agent in targets.items()}
    returns = [float(entry.arrays["plain"].mean()) for entry in scheduler.complete_each("Playing", jobs).values()]
    at_random = [
        episode.total_reward for episode in log_episodes(RandomAgent(task.action_space, seed), task, range(count))
    ]
    return {
        "return": float(np.mean(returns)),
        "logged_return": float(np.mean(logged)),
        "random_return": float(np.mean(at_random)),
        "returns": returns,
    }
