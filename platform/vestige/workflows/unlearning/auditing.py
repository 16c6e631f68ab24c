"""Run the papers' auditors, and the user's own, on a study's suspects."""

import zlib
from collections.abc import Mapping

import numpy as np

from vestige.runtime.jobs import Job
from vestige.runtime.plugins import Plugin
from vestige.runtime.store import Entry
from vestige.workflows.evaluate import auditors
from vestige.workflows.evaluate.auditors import Audited, Judge, released
from vestige.workflows.unlearning.agents import REFERENCE, AgentId, StudyAgents
from vestige.workflows.unlearning.plan import Stream
from vestige_analysis.errors import UserError
from vestige_analysis.signals import Signals
from vestige_analysis.verdicts.unlearning import ORIGINAL, Role

Entries = Mapping[AgentId, Entry]


def fingerprint_job(study: StudyAgents, agent: AgentId, agents: Entries, critic: tuple[str, Entry]) -> Job:
    plan, settings, (name, target) = study.plan, study.plan.config.trajauditor, agent
    judges = {}
    if study.shadows and name in study.suspects + study.shadows:
        judge = agents[agent if settings.critic == "own" else (ORIGINAL, target)]
        judges["trajauditor"] = Judge(judge, settings.draws, settings.noise)
    if name in study.released_shadows:
        judges["by_original"] = Judge(agents[ORIGINAL, target], released.DRAWS, None)
    elif study.released_shadows and name in study.suspects:
        judges["by_original"] = Judge(agents[ORIGINAL, target], 1, None)
        judges["by_itself"] = Judge(agents[agent], 1, None)
    trainer, seed = study.trainer(plan.config.agent.steps), plan.seed(Stream.PROBES)
    return auditors.fingerprint_job(study.label(agent), agents[agent], trainer, study.split.pool, critic, judges, seed)


def audited(study: StudyAgents, name: str, probes: Entries) -> dict[str, Audited]:
    """What each paper's auditor makes of a method's agents, with a row for each target."""
    config, lengths = study.plan.config, study.split.pool.lengths
    trained = np.array([probes[REFERENCE, number].arrays["orl-auditor"] for number in range(config.references)])
    rows: dict[str, list[Audited]] = {"trajauditor": [], "orl-auditor": []}
    for target in range(config.targets):
        own = probes[name, target].arrays
        if study.shadows:
            tuned = np.array([probes[shadow, target].arrays["trajauditor"] for shadow in study.shadows])
            gamma, alpha = config.agent.gamma, config.trajauditor.alpha
            rows["trajauditor"].append(auditors.trajauditor(own["trajauditor"], tuned, lengths, gamma, alpha))
        member, alpha = study.split.member, config.orl_auditor.alpha
        rows["orl-auditor"].append(auditors.orl_auditor(own["orl-auditor"], trained, member, lengths, alpha))
    return {auditor: Audited(*map(np.array, zip(*own, strict=True))) for auditor, own in rows.items() if own}


def released_calls(study: StudyAgents, name: str, probes: Entries) -> np.ndarray:
    """The authors audit no never-seen trajectory. Here those are valued as the forgotten ones are."""
    config, lengths, rows = study.plan.config, study.split.pool.lengths, []
    for target, roles in enumerate(study.split.roles):
        own = probes[name, target].arrays
        tuned = np.array([probes[shadow, target].arrays["by_original"] for shadow in study.released_shadows])
        values = own["by_original"][0], own["by_itself"][0], tuned
        rows.append(released.released_trajauditor(*values, roles == Role.RETAINED, lengths, config.agent.gamma))
    return np.array(rows)


def own_calls(study: StudyAgents, name: str, auditor: Plugin, signals: Mapping[AgentId, Signals]) -> np.ndarray:
    plan, references, rows = study.plan, study.as_shadows(signals, REFERENCE), []
    with auditor.blamed():
        for target in range(plan.config.targets):
            rng = plan.rng(Stream.ATTACKS, zlib.crc32(auditor.name.encode()), target)
            rows.append(
                called := np.asarray(auditor.load()(signals[name, target], signals[ORIGINAL, target], references, rng))
            )
            if called.dtype != bool or called.shape != (len(study.split.pool),):
                raise UserError(f"it must give True or False for each of the {len(study.split.pool)} trajectories")
    return np.array(rows)
