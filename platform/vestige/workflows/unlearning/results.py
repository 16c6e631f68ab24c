"""Hand the probes to the auditors, and only their answers, with the roles, to the statistics."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from vestige.agents.agent import Arrays
from vestige.records.trajectories import Trajectory
from vestige.runtime.plugins import Plugin
from vestige.runtime.settings import UNPUBLISHED
from vestige.runtime.store import Entry
from vestige.unlearning import CONTROLS
from vestige.workflows.evaluate.auditors import orl_auditor, trajauditor
from vestige.workflows.unlearning.agents import REFERENCE, AgentId, StudyAgents
from vestige.workflows.unlearning.plan import Stream
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results, header
from vestige_analysis.results.unlearning import Data, UnlearningResult
from vestige_analysis.signals import Scores, Signals
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.verdicts.unlearning import CALIBRATED, Role, Suspect, compare_methods, recovery

PACKAGES = ("ray", "torch", "d3rlpy", "gymnasium", "mujoco", "minari", "scikit-learn")
Entries = Mapping[AgentId, Entry]


def suspects(
    study: StudyAgents,
    agents: Entries,
    probes: Entries,
    signals: Mapping[AgentId, Signals],
    returns: Entries,
    scores: Mapping[str, Arrays],
) -> dict[str, Suspect]:
    targets, found = range(study.plan.config.targets), {}
    for name in study.suspects:
        facts = [agents[name, target].facts for target in targets]
        found[name] = Suspect(
            scores=scores[name],
            calls=_calls(study, name, probes)
            | {auditor.name: _own_calls(study, name, auditor, signals) for auditor in study.plan.auditors},
            returns=np.array([returns[name, target].arrays["plain"] for target in targets]),
            discounted=np.array([returns[name, target].arrays["discounted"] for target in targets]),
            seconds=0 if name == "none" else float(np.mean([fact["seconds"] for fact in facts])),
            saw=np.array([np.isin(study.split.pool.ids, own["saw"]) for own in facts]),
            diverged=any(fact["diverged"] for fact in facts),
            description=study.plan.methods[name].description,
        )
    return found


def gather(
    study: StudyAgents, suspects: Mapping[str, Suspect], trajectories: Sequence[Trajectory], counts: dict[str, int]
) -> tuple[UnlearningResult, Results]:
    config, poison = study.plan.config, study.plan.config.data.poison
    public: UnlearningResult = {
        "kind": "unlearning",
        **header(*PACKAGES),
        **compare_methods(
            suspects, study.split.roles, config.controls, config.margin, config.tolerated_loss, not poison
        ),
        "study": config.study,
        # A path may name someone.
        "config": config.model_dump(exclude={**dict.fromkeys(UNPUBLISHED, True), "data": {"source", "columns"}}),
        "agents": counts,
        "data": _data(study, trajectories),
        "skipped_controls": [name for name in CONTROLS if name not in config.controls],
        "poisoning": recovery({name: suspects[name].returns for name in config.methods}) if poison else None,
    }
    secrets = {"private": True, "config": config.model_dump(), "records": _records(study, suspects, trajectories)}
    return public, {**public, **secrets}


def _calls(study: StudyAgents, name: str, probes: Entries) -> dict[str, np.ndarray]:
    """Which trajectories each paper's auditor takes for members of each target."""
    config, lengths = study.plan.config, study.split.pool.lengths
    trained = np.array([probes[REFERENCE, number].arrays["orl-auditor"] for number in range(config.references)])
    calls: dict[str, list[np.ndarray]] = {"trajauditor": [], "orl-auditor": []}
    for target in range(config.targets):
        own = probes[name, target].arrays
        if study.shadows:
            tuned = np.array([probes[shadow, target].arrays["trajauditor"] for shadow in study.shadows])
            called = trajauditor(own["trajauditor"], tuned, lengths, config.agent.gamma, config.trajauditor.alpha)
            calls["trajauditor"].append(called)
        called = orl_auditor(own["orl-auditor"], trained, study.split.member, lengths, config.orl_auditor.alpha)
        calls["orl-auditor"].append(called)
    return {auditor: np.array(rows) for auditor, rows in calls.items() if rows}


def _own_calls(study: StudyAgents, name: str, auditor: Plugin, signals: Mapping[AgentId, Signals]) -> np.ndarray:
    plan, references, rows = study.plan, study.as_shadows(signals, REFERENCE), []
    with auditor.blamed():
        for target in range(plan.config.targets):
            rng = plan.rng(Stream.ATTACKS, zlib.crc32(auditor.name.encode()), target)
            rows.append(
                called := np.asarray(auditor.load()(signals[name, target], signals["none", target], references, rng))
            )
            if called.dtype != bool or called.shape != (len(study.split.pool),):
                raise UserError(f"it must give True or False for each of the {len(study.split.pool)} trajectories")
    return np.array(rows)


def ever_members(study: StudyAgents, agents: Sequence[Entry]) -> np.ndarray:
    """A trajectory counts as a member of an agent if that agent or its original ever trained on it."""
    return np.array([np.isin(study.split.pool.ids, agent.facts["saw"]) for agent in agents])


def _data(study: StudyAgents, trajectories: Sequence[Trajectory]) -> Data:
    plan, used = study.plan, study.split.rest + study.split.pool
    return {
        "collected": plan.dataset is None,
        "retained": len(used) - plan.forgotten - plan.unseen,
        "forgotten": plan.forgotten,
        "unseen": plan.unseen,
        "steps": sum(map(len, used)),
        "return": float(np.mean([episode.total_reward for episode in trajectories])),
        "unlearning_steps": int(plan.config.method_settings()["steps"]),
    }


def _records(study: StudyAgents, suspects: Mapping[str, Suspect], trajectories: Sequence[Trajectory]) -> list[Fields]:
    """The forgotten and never-seen trajectories, by their exposure in the original. A poisoned copy has no number."""
    in_file = study.plan.dataset.trajectories if study.plan.dataset else trajectories
    numbers = {one.id: number for number, one in reversed(list(enumerate(in_file)))}
    contested = study.split.contested
    names = [{"id": one.id, "episode": numbers.get(one.id)} for one in study.split.pool.where(contested)]
    scores = {name: Scores(suspect.scores[CALIBRATED][:, contested]) for name, suspect in suspects.items()}
    return exposure_table(names, scores, study.split.roles[:, contested] == Role.FORGOTTEN, "none")
