"""An unlearning study from end to end: collect, train, unlearn, evaluate, judge."""

from collections.abc import Mapping, Sequence
from functools import partial

from vestige.agents.agent import Arrays
from vestige.records.trajectories import Trajectory
from vestige.runtime.jobs import PlannedAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry
from vestige.training.trainer import Get, Training, planned
from vestige.workflows import splits
from vestige.workflows.collection import collected
from vestige.workflows.evaluate import auditors
from vestige.workflows.evaluate.attacks import NamedAttack
from vestige.workflows.evaluate.probing import Probing
from vestige.workflows.evaluate.run import evaluate
from vestige.workflows.evaluate.scores import signal_table
from vestige.workflows.returns import returns_job
from vestige.workflows.unlearning import auditing, results
from vestige.workflows.unlearning.agents import REFERENCE, AgentId, StudyAgents
from vestige.workflows.unlearning.plan import Plan, Stream
from vestige.workflows.unlearning.split import draw_split
from vestige_analysis.evidence import Evidence
from vestige_analysis.results import Results
from vestige_analysis.results.unlearning import UnlearningResult
from vestige_analysis.signals import Signals
from vestige_analysis.verdicts.unlearning import CALIBRATED


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[UnlearningResult, Results]:
    """The results that are safe to pass on, and the private ones."""
    complete, config, seed = scheduler.complete_each, plan.config, plan.seed(Stream.PROBES)
    trajectories = _trajectories(plan, scheduler.complete("Collecting", plan.collections().values()).get)
    study = StudyAgents(plan, split := draw_split(plan, trajectories))
    orl, used = config.orl_auditor, split.rest + split.pool
    critic = auditors.critic_job(used, orl.hidden, plan.choices, orl.steps, seed)
    jobs = {**study.trainings, **study.shard_trainings, **study.replays, (critic.label, 0): critic}
    trained = complete("Training", jobs)
    agents = {name: trained[name] for name in study.trainings} | study.ensembles(trained)
    agents |= complete("Unlearning", changes := study.changes(trained))

    targets = [name for name in agents if name[0] not in (REFERENCE, *study.shadows, *study.released_shadows)]
    evidence = _evaluated(study, {study.label(name): agents[name] for name in targets}, scheduler)
    signals = dict(zip(targets, evidence.targets.values(), strict=True))
    signals |= {(REFERENCE, number): shadow.signals for number, shadow in enumerate(evidence.shadows.values())}
    fitted, best = (critic.key, trained[critic.label, 0]), max(episode.total_reward for episode in used)
    asked = [name for name in agents if name[0] not in study.unlearned_references.values()]
    fingerprints = complete(
        "Fingerprinting", {name: auditing.fingerprint_job(study, name, agents, fitted) for name in asked}
    )
    playing = partial(returns_job, task=plan.task, episodes=config.rollouts, seed=seed, best=best)
    suspected = [name for name in agents if name[0] in study.suspects]
    returns = complete("Playing", {name: playing(study.label(name), agents[name]) for name in suspected})
    scores = _scores(study, evidence, targets, signals)
    suspects = results.suspects(study, agents, fingerprints, signals, returns, scores)
    public, private = results.gather(study, suspects, fingerprints, trajectories, scheduler.counts(Training))
    stored = {study.label(name): job.key for name, job in (study.trainings | study.shard_trainings | changes).items()}
    table = signal_table(evidence, split.pool, results.ever_members(study, [agents[name] for name in targets]))
    return public, {**private, "signals": table, "store": scheduler.store.place, "stored": stored}


def planned_agents(plan: Plan, get: Get) -> dict[str, PlannedAgent]:
    study = StudyAgents(plan, draw_split(plan, _trajectories(plan, get)))
    trained = {
        one: get(job.key) or Entry({}, {"sha256": job.key}) for one, job in (study.trainings | study.replays).items()
    }
    return planned((study.trainings | study.shard_trainings | study.replays | study.changes(trained)).values(), get)


def _trajectories(plan: Plan, get: Get) -> Sequence[Trajectory]:
    return plan.dataset.usable if plan.dataset else collected(plan.collections(), get)


def _evaluated(study: StudyAgents, targets: Mapping[str, Entry], scheduler: Scheduler) -> Evidence:
    """The references are the shadows."""
    plan, config = study.plan, study.plan.config
    attacks = [NamedAttack.find(_calibrated(plan)), *plan.attacks]
    seeds = plan.seed(Stream.PROBES), plan.seed(Stream.ATTACKS)
    probing = Probing(*seeds, signals=plan.signals, gamma=config.agent.gamma, stored=True)
    references = [study.specs[REFERENCE, number] for number in range(config.references)]
    split, trainer = partial(splits.given, references), study.trainer(config.agent.steps)
    return evaluate(targets, study.split.pool, trainer, split, attacks, probing, scheduler)


def _calibrated(plan: Plan) -> str:
    return CALIBRATED if plan.has_critic else "calibrated-policy"


def _scores(
    study: StudyAgents, evidence: Evidence, evaluated: list[AgentId], signals: Mapping[AgentId, Signals]
) -> dict[str, Arrays]:
    """For each method and each test, the scores of its targets."""
    plan, found, references = study.plan, {}, study.as_shadows(signals, REFERENCE)
    for method in study.suspects:
        names = [(method, target) for target in range(plan.config.targets)]
        rows = [*map(evaluated.index, names)]
        found[method] = {CALIBRATED: evidence.scores[_calibrated(plan)].values[rows]}
        found[method] |= {attack.name: evidence.scores[attack.name].values[rows] for attack in plan.attacks}
        unlearned = study.as_shadows(signals, study.unlearned_references.get(method, REFERENCE))
        targets, contested = [signals[name] for name in names], study.split.contested
        found[method] |= auditors.further_scores(
            targets, references, unlearned if plan.config.u_lira else [], contested
        )
    return found
