"""An online study from end to end: train, evaluate, judge."""

from collections.abc import Callable
from functools import partial

from vestige.runtime.jobs import PlannedAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.training.trainer import Get, Training, planned
from vestige.workflows import splits
from vestige.workflows.evaluate.probing import Probing
from vestige.workflows.evaluate.reconstruction import reconstructions
from vestige.workflows.evaluate.run import evaluate, returns_on
from vestige.workflows.study import results
from vestige.workflows.study.competence import unfit
from vestige.workflows.study.memberships import Stream
from vestige.workflows.study.plan import Plan
from vestige_analysis.evidence import ReleaseEvidence
from vestige_analysis.results import Fields, Results
from vestige_analysis.results.study import StudyResult
from vestige_analysis.verdicts.release import judge_release


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[StudyResult, Results]:
    """The results that are safe to pass on, and the private ones."""
    privacy = plan.defence.privacy()
    public, secrets = _study(plan, scheduler, delta=(privacy and privacy["delta"]) or 0)
    if plan.twin:
        twin = _study(plan.twin, scheduler, delta=0)[0]
        public["twin"], public["defense"] = results.beside_twin(plan.defence, public, twin)
        if plan.config.defense.kind == "remix":
            public["defense"]["made"] = results.made_by_chance(plan)
        public["privacy"] = privacy
    public["agents"] = scheduler.counts(Training)
    return public, {**public, **secrets()}


def planned_agents(plan: Plan, get: Get) -> dict[str, PlannedAgent]:
    arms = filter(None, (plan.twin, plan))
    return planned((job for arm in arms for job in arm.trainings(arm.specs + arm.controls).values()), get)


def _study(plan: Plan, scheduler: Scheduler, delta: float) -> tuple[StudyResult, Callable[[], Fields]]:
    config, split = plan.config, plan.config.targets
    probing = Probing(0, derived(config.seed, Stream.ATTACKS), config.rollouts, plan.signals, stored=True)
    targets, shadows = {spec.label: spec for spec in plan.specs[:split]}, partial(splits.given, plan.specs[split:])
    evidence = evaluate(targets, plan.pool, plan.trainer, shadows, plan.attacks, probing, scheduler)
    trainings = plan.trainings()
    trained = scheduler.complete("Training", trainings.values(), retry=Training.replacement)
    attempts = {label: job.attempts(trained.get)[0] for label, job in trainings.items()}
    agents = {label: own[-1][1] for label, own in attempts.items()}
    signals = [*evidence.targets.values(), *(shadow.signals for shadow in evidence.shadows.values())]
    unseen = returns_on(agents, plan.public, plan.trainer, config.rollouts, scheduler)
    # Only here do the targets' memberships meet the scores.
    findings = judge_release(
        ReleaseEvidence(
            evidence.scores,
            plan.member[:split],
            config.tolerated_auc,
            noun="map" if plan.task.minigrid else "start",
            access=plan.defence.access,
            unfit=unfit(plan, agents, signals),
            canaries=config.records.canaries,
            independent=True,
            fair_coins=config.records.fair_coins,
            delta=delta,
        )
    )
    public, pictures = results.public(plan, findings, attempts, signals, unseen), list[Fields]()
    if plan.controls:
        public["reconstruction"], pictures = reconstructions(plan, agents, scheduler)
    secrets = partial(results.secrets, plan, attempts, scheduler.store, evidence, findings["strongest"], pictures)
    return public, secrets
