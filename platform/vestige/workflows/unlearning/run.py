"""An unlearning study from end to end: collect, train, unlearn, probe, attack, judge."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from vestige.agents.agent import Arrays
from vestige.probes.logged import log_signals, with_answers
from vestige.records.trajectories import Trajectory
from vestige.runtime.jobs import Job, PlannedAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry
from vestige.training.trainer import Get, Training, planned
from vestige.workflows.attacks import NamedAttack
from vestige.workflows.collection import collected
from vestige.workflows.unlearning import probing, results
from vestige.workflows.unlearning.agents import REFERENCE, AgentId, StudyAgents
from vestige.workflows.unlearning.plan import Plan, Stream
from vestige.workflows.unlearning.results import Entries
from vestige.workflows.unlearning.split import draw_split
from vestige_analysis.attacks.calibrated import residual_scores, u_lira
from vestige_analysis.results import Results, UnlearningResult
from vestige_analysis.signals import Shadow, Signals
from vestige_analysis.verdicts.unlearning import CALIBRATED, U_LIRA


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[UnlearningResult, Results]:
    """The results that are safe to pass on, and the private ones."""
    complete, config, seed = scheduler.complete_each, plan.config, plan.seed(Stream.PROBES)
    trajectories = _trajectories(plan, scheduler.complete("Collecting", plan.collections().values()).get)
    study = StudyAgents(plan, split := draw_split(plan, trajectories))
    orl = config.orl_auditor
    critic = probing.critic_job(split.rest + split.pool, orl.hidden, plan.choices, orl.steps, seed)
    trained = complete("Training", {**study.trainings, **study.shard_trainings, (critic.label, 0): critic})
    agents = {one: trained[one] for one in study.trainings} | study.ensembles(trained)
    agents |= complete("Unlearning", study.changes(agents))

    def each(title: str, names: Collection[str], job: Callable[..., Job], *arguments: Any) -> Entries:
        jobs = {one: job(study.label(one), agents[one], *arguments) for one in agents if one[0] in names}
        return complete(title, jobs)

    fitted = critic.key, trained[critic.label, 0]
    probes = complete("Probing", {one: _probe(study, one, agents, fitted) for one in agents})
    asked = [*study.suspects, REFERENCE] if plan.attacks else []
    answers = each("Asking at every step", asked, probing.answers_job, split.pool, seed, plan.choices)
    best = max(one.total_reward for one in split.rest + split.pool)
    returns = each("Playing", study.suspects, probing.returns_job, plan.task, config.rollouts, seed, best)
    suspects = results.suspects(study, agents, probes, returns, _attack(study, probes, answers))
    return results.gather(study, suspects, trajectories, scheduler.counts(Training))


def planned_agents(plan: Plan, get: Get) -> dict[str, PlannedAgent]:
    study = StudyAgents(plan, draw_split(plan, _trajectories(plan, get)))
    trained = {one: get(job.key) or Entry({}, {"sha256": job.key}) for one, job in study.trainings.items()}
    return planned((study.trainings | study.shard_trainings | study.changes(trained)).values(), get)


def _trajectories(plan: Plan, get: Get) -> Sequence[Trajectory]:
    return plan.dataset.usable if plan.dataset else collected(plan.collections(), get)


def _probe(study: StudyAgents, one: AgentId, agents: Entries, critic: probing.Stored) -> Job:
    own = study.plan.config.trajauditor.critic == "own"
    judge = None if one[0].endswith(REFERENCE) or not study.shadows else agents[one if own else ("none", one[1])]
    return probing.probe_job(study.label(one), agents[one], study.plan, study.split.pool, critic, judge)


def _attack(study: StudyAgents, probes: Entries, answers: Entries) -> dict[str, Arrays]:
    """For each method and each test, the scores of its targets. The references are the shadows."""
    plan, found = study.plan, {}
    log, seed = log_signals(study.split.pool, plan.choices, plan.config.agent.gamma), plan.seed(Stream.ATTACKS)

    def signals(*one: Any) -> Signals:
        return with_answers(log, probing.fits_in(probes[one]), answers[one].arrays if one in answers else {})

    references = [Shadow(signals(REFERENCE, number), member) for number, member in enumerate(study.split.member)]
    for name in study.suspects:
        targets = [signals(name, target) for target in range(plan.config.targets)]
        calibrated = NamedAttack.find(CALIBRATED if plan.has_critic else "calibrated-policy")
        found[name] = {CALIBRATED: calibrated(references, targets, seed).values}
        found[name] |= {one.name: one(references, targets, seed).values for one in plan.attacks}
        found[name] |= residual_scores(references, targets)
        if plan.config.u_lira:
            kind = study.unlearned_references.get(name, REFERENCE)
            shadows = [Shadow(signals(kind, number), member) for number, member in enumerate(study.split.member)]
            found[name][U_LIRA] = u_lira(shadows, targets, study.split.contested)
    return found
