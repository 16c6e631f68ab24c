"""An online study from end to end: train, probe, attack, judge."""

from collections.abc import Callable
from functools import partial

from vestige.probes.played import signals_in
from vestige.records.starts import Starts
from vestige.runtime.jobs import PlannedAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.training.trainer import Get, Training, planned
from vestige.workflows.attacks import NamedAttack
from vestige.workflows.study import results
from vestige.workflows.study.competence import doubt
from vestige.workflows.study.memberships import Stream
from vestige.workflows.study.plan import Plan
from vestige.workflows.study.probing import Mode, probe_job
from vestige_analysis.attacks import ATTACKS
from vestige_analysis.results import Fields, Results, StudyResult
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.verdicts.release import judge_release, with_canaries

Probed = tuple[list[str], list[Signals]]  # the keys and the signals of the targets, and then of the shadows


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[StudyResult, Results]:
    """The results that are safe to pass on, and the private ones."""
    privacy = plan.defence.privacy()
    public, secrets = _study(plan, scheduler, delta=(privacy and privacy["delta"]) or 0)
    if plan.twin:
        public["twin"], public["defense"] = results.beside_twin(
            plan.defence, public, _study(plan.twin, scheduler, delta=0)[0]
        )
        public["defense"] |= results.made_by_chance(plan)
        public["privacy"] = privacy
    public["agents"] = scheduler.counts(Training)
    return public, {**public, **secrets()}


def _study(plan: Plan, scheduler: Scheduler, delta: float) -> tuple[StudyResult, Callable[[], Fields]]:
    config, trainings = plan.config, plan.trainings()
    trained = scheduler.complete("Training", trainings.values(), retry=Training.replacement)
    attempts = {label: job.attempts(trained.get)[0] for label, job in trainings.items()}
    agents = {label: own[-1][1] for label, own in attempts.items()}

    def probe(title: str, starts: Starts, mode: Mode) -> Probed:
        jobs = [probe_job(label, agent, starts, config, plan.defence, mode) for label, agent in agents.items()]
        entries = scheduler.complete(title, jobs)
        return [job.key for job in jobs], [signals_in(entries[job.key].arrays) for job in jobs]

    keys, signals = probe("Probing the pool", plan.pool, "once")
    again = probe("Asking again", plan.pool, "repeated") if _repeating(plan) else (keys, signals)
    _, public = probe("Probing public records", plan.public, "returns")
    scores = _attack(plan, (keys, signals), again, scheduler)
    noun, member = "map" if plan.task.minigrid else "start", plan.member[: config.targets]
    how: Fields = {"fair_coins": config.records.fair_coins, "delta": delta, "access": plan.defence.access, "noun": noun}
    # Only here do the targets' memberships meet the scores.
    findings = judge_release(scores, member, config.tolerated_auc, doubt=doubt(plan, agents, signals), **how)
    findings = with_canaries(findings, scores, member, config.records.canaries)
    secrets = partial(results.secrets, plan, attempts, scheduler.store, signals[0], scores, findings["strongest"])
    return results.public(plan, findings, attempts, signals, public), secrets


def planned_agents(plan: Plan, get: Get) -> dict[str, PlannedAgent]:
    return planned((job for arm in (plan.twin, plan) if arm for job in arm.trainings().values()), get)


def _repeating(plan: Plan) -> list[NamedAttack]:
    """The attacks that gain from asking again."""
    return [one for one in plan.attacks if not one.code and ATTACKS[one.name].repeats and plan.defence.release_facts()]


def _attack(plan: Plan, once: Probed, again: Probed, scheduler: Scheduler) -> dict[str, Scores]:
    split, seed, jobs = plan.config.targets, derived(plan.config.seed, Stream.ATTACKS), {}
    for attack in plan.attacks:
        keys, signals = again if attack in _repeating(plan) else once
        shadows = [*map(Shadow, signals[split:], plan.member[split:])]
        jobs[attack.name] = attack.job(shadows, signals[:split], seed, keys)
    return {name: Scores(**entry.fields) for name, entry in scheduler.complete_each("Attacking", jobs).items()}
