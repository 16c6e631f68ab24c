"""An unlearning study from end to end: collect, train, unlearn, probe, attack, judge."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from vestige.agents.agent import Arrays
from vestige.probes.logged import log_signals, with_answers
from vestige.probes.played import signals_in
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
from vestige_analysis.signals import Signals
from vestige_analysis.verdicts.unlearning import CALIBRATED, U_LIRA


def run_study(plan: Plan, scheduler: Scheduler) -> tuple[UnlearningResult, Results]:
    """The results that are safe to pass on, and the private ones."""
    complete, config, seed = scheduler.complete_each, plan.config, plan.seed(Stream.PROBES)
    trajectories = _trajectories(plan, scheduler.complete("Collecting", plan.collections().values()).get)
    study = StudyAgents(plan, split := draw_split(plan, trajectories))
    orl = config.orl_auditor
    critic = probing.critic_job(split.rest + split.pool, orl.hidden, plan.choices, orl.steps, seed)
    trained = complete(
        "Training", {**study.trainings, **study.shard_trainings, **study.replays, (critic.label, 0): critic}
    )
    agents = {one: trained[one] for one in study.trainings} | study.ensembles(trained)
    agents |= complete("Unlearning", changes := study.changes(trained))

    def each(title: str, names: Collection[str], job: Callable[..., Job], *arguments: Any) -> Entries:
        jobs = {one: job(study.label(one), agents[one], *arguments) for one in agents if one[0] in names}
        return complete(title, jobs)

    fitted = critic.key, trained[critic.label, 0]
    probes = complete("Probing", {one: _probe(study, one, agents, fitted) for one in agents})
    asked = [*study.suspects, REFERENCE] if plan.attacks or plan.auditors else []
    answers = each("Asking at every step", asked, probing.answers_job, split.pool, seed, plan.choices)
    best = max(one.total_reward for one in split.rest + split.pool)
    returns = each("Playing", study.suspects, probing.returns_job, plan.task, config.rollouts, seed, best)
    every = {name for name, _ in agents if plan.signals}
    signals = _signals(
        study, probes, answers, each("Measuring your signals", every, probing.own_signals_job, split.pool, plan.signals)
    )
    suspects = results.suspects(study, agents, probes, signals, returns, _attack(study, signals))
    public, private = results.gather(study, suspects, trajectories, scheduler.counts(Training))
    stored = {study.label(one): job.key for one, job in (study.trainings | study.shard_trainings | changes).items()}
    return public, {
        **private,
        "signals": results.columns(study, agents, signals),
        "store": scheduler.store.place,
        "stored": stored,
    }


def planned_agents(plan: Plan, get: Get) -> dict[str, PlannedAgent]:
    study = StudyAgents(plan, draw_split(plan, _trajectories(plan, get)))
    trained = {
        one: get(job.key) or Entry({}, {"sha256": job.key}) for one, job in (study.trainings | study.replays).items()
    }
    return planned((study.trainings | study.shard_trainings | study.replays | study.changes(trained)).values(), get)


def _trajectories(plan: Plan, get: Get) -> Sequence[Trajectory]:
    return plan.dataset.usable if plan.dataset else collected(plan.collections(), get)


def _probe(study: StudyAgents, one: AgentId, agents: Entries, critic: probing.Stored) -> Job:
    own = study.plan.config.trajauditor.critic == "own"
    judge = None if one[0].endswith(REFERENCE) or not study.shadows else agents[one if own else ("none", one[1])]
    return probing.probe_job(study.label(one), agents[one], study.plan, study.split.pool, critic, judge)


def _signals(study: StudyAgents, probes: Entries, answers: Entries, own: Entries) -> dict[AgentId, Signals]:
    log, found = log_signals(study.split.pool, study.plan.choices, study.plan.config.agent.gamma), {}
    for one, probe in probes.items():
        signals = with_answers(log, probing.fits_in(probe), answers[one].arrays if one in answers else {})
        found[one] = signals.joined(signals_in(own[one].arrays)) if own else signals
    return found


def _attack(study: StudyAgents, signals: Mapping[AgentId, Signals]) -> dict[str, Arrays]:
    """For each method and each test, the scores of its targets. The references are the shadows."""
    plan, found, seed = study.plan, {}, study.plan.seed(Stream.ATTACKS)
    references = study.as_shadows(signals, REFERENCE)
    for name in study.suspects:
        targets = [signals[name, target] for target in range(plan.config.targets)]
        calibrated = NamedAttack.find(CALIBRATED if plan.has_critic else "calibrated-policy")
        found[name] = {CALIBRATED: calibrated(references, targets, seed).values}
        found[name] |= {one.name: one(references, targets, seed).values for one in plan.attacks}
        found[name] |= residual_scores(references, targets)
        if plan.config.u_lira:
            shadows = study.as_shadows(signals, study.unlearned_references.get(name, REFERENCE))
            found[name][U_LIRA] = u_lira(shadows, targets, study.split.contested)
    return found
