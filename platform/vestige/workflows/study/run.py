"""An online study from end to end: train, probe, attack, judge."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from vestige.probes.played import signals_in
from vestige.runtime.jobs import Job, PlannedAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry
from vestige.training.trainer import Get, Training, planned
from vestige.workflows.study import results
from vestige.workflows.study.competence import unfit
from vestige.workflows.study.memberships import Stream
from vestige.workflows.study.plan import Plan
from vestige.workflows.study.probing import Questioned, own_signals_job, probe_job, thorough_job, weights_of
from vestige.workflows.study.reconstruction import reconstructions
from vestige_analysis.results import Fields, Results, StudyResult
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.verdicts.release import judge_release


class Probed(NamedTuple):
    keys: list[str]
    signals: list[Signals]  # of the targets, and then of the shadows

    def joined(self, more: "Probed") -> "Probed":
        return Probed(self.keys + more.keys, [*map(Signals.joined, self.signals, more.signals)])


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[StudyResult, Results]:
    """The results that are safe to pass on, and the private ones."""
    privacy = plan.defence.privacy()
    public, secrets = _study(plan, scheduler, delta=(privacy and privacy["delta"]) or 0)
    if plan.twin:
        twin = _study(plan.twin, scheduler, delta=0)[0]
        public["twin"], public["defense"] = results.beside_twin(plan.defence, public, twin)
        public["defense"] |= results.made_by_chance(plan)
        public["privacy"] = privacy
    public["agents"] = scheduler.counts(Training)
    return public, {**public, **secrets()}


def planned_agents(plan: Plan, get: Get) -> dict[str, PlannedAgent]:
    arms = filter(None, (plan.twin, plan))
    return planned((job for arm in arms for job in arm.trainings(arm.specs + arm.controls).values()), get)


def _study(plan: Plan, scheduler: Scheduler, delta: float) -> tuple[StudyResult, Callable[[], Fields]]:
    config, trainings = plan.config, plan.trainings()
    trained = scheduler.complete("Training", trainings.values(), retry=Training.replacement)
    attempts = {label: job.attempts(trained.get)[0] for label, job in trainings.items()}
    agents = {label: own[-1][1] for label, own in attempts.items()}
    seen, unseen = _probe(plan, agents, scheduler)
    scores, signals = _attack(plan, seen, scheduler), seen["thorough"].signals

    noun, member = "map" if plan.task.minigrid else "start", plan.member[: config.targets]
    # Only here do the targets' memberships meet the scores.
    findings = judge_release(
        scores,
        member,
        config.tolerated_auc,
        unfit=unfit(plan, agents, signals),
        canaries=config.records.canaries,
        independent=True,
        fair_coins=config.records.fair_coins,
        delta=delta,
        access=plan.defence.access,
        noun=noun,
    )
    public, pictures = results.public(plan, findings, attempts, signals, unseen), list[Fields]()
    if plan.controls:
        public["reconstruction"], pictures = reconstructions(plan, agents, scheduler)
    secrets = partial(
        results.secrets, plan, attempts, scheduler.store, signals, scores, findings["strongest"], pictures
    )
    return public, secrets


def _probe(plan: Plan, agents: Mapping[str, Entry], scheduler: Scheduler) -> tuple[dict[str, Probed], list[Signals]]:
    """The signals on the pool, by how an attack asks for them; and those on the public records."""
    asked, ways = (
        {label: Questioned.of(agent, plan) for label, agent in agents.items()},
        {one.asks for one in plan.attacks},
    )
    played = partial(probe_job, rollouts=plan.config.rollouts)

    def probe(title: str, job: Callable[..., Job], **arguments: object) -> Probed:
        entries = scheduler.complete(title, jobs := [job(label, one, **arguments) for label, one in asked.items()])
        return Probed([job.key for job in jobs], [signals_in(entries[job.key].arrays) for job in jobs])

    found = dict.fromkeys(("once", "repeated"), probe("Probing the pool", played, starts=plan.pool))
    if "repeated" in ways and plan.defence.release_facts():
        found["repeated"] = probe("Asking again", played, starts=plan.pool, mode="repeated")
    if plan.signals:
        own = probe("Measuring your signals", own_signals_job, plan=plan)
        found = {way: one.joined(own) for way, one in found.items()}
    found["thorough"] = found["once"]
    if "thorough" in ways:
        weights = Probed([], [Signals(weights=weights_of(agent)) for agent in agents.values()])
        found["thorough"] = found["once"].joined(probe("Probing more closely", thorough_job, plan=plan)).joined(weights)
    return found, probe("Probing public records", played, starts=plan.public, mode="returns").signals


def _attack(plan: Plan, seen: Mapping[str, Probed], scheduler: Scheduler) -> dict[str, Scores]:
    split, seed, jobs = plan.config.targets, derived(plan.config.seed, Stream.ATTACKS), {}
    for attack in plan.attacks:
        keys, signals = seen[attack.asks]
        shadows = [*map(Shadow, signals[split:], plan.member[split:])]
        jobs[attack.name] = attack.job(shadows, signals[:split], seed, keys)
    return {name: Scores(**entry.fields) for name, entry in scheduler.complete_each("Attacking", jobs).items()}
