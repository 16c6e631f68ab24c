"""Hand the auditors' answers, with the roles, to the statistics."""

from collections.abc import Mapping, Sequence

import numpy as np

from vestige.agents.agent import Arrays
from vestige.records.trajectories import Trajectory
from vestige.runtime.settings import UNPUBLISHED
from vestige.runtime.store import Entry
from vestige.unlearning import CONTROLS
from vestige.workflows.unlearning import auditing
from vestige.workflows.unlearning.agents import AgentId, StudyAgents
from vestige.workflows.unlearning.auditing import Entries
from vestige_analysis.results import Fields, Results, header
from vestige_analysis.results.unlearning import Data, UnlearningResult
from vestige_analysis.signals import Scores, Signals
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.verdicts.unlearning import CALIBRATED, Role, Suspect, compare_methods, diagnostic, recovery

PACKAGES = ("ray", "torch", "d3rlpy", "gymnasium", "mujoco", "minari", "scikit-learn")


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
        answers = auditing.audited(study, name, probes)
        found[name] = Suspect(
            scores=scores[name],
            calls={auditor: answer.member for auditor, answer in answers.items()}
            | {auditor.name: auditing.own_calls(study, name, auditor, signals) for auditor in study.plan.auditors},
            returns=np.array([returns[name, target].arrays["plain"] for target in targets]),
            discounted=np.array([returns[name, target].arrays["discounted"] for target in targets]),
            seconds=0 if name == "none" else float(np.mean([fact["seconds"] for fact in facts])),
            saw=np.array([np.isin(study.split.pool.ids, own["saw"]) for own in facts]),
            diverged=any(fact["diverged"] for fact in facts),
            auditors_scores={auditor: answer.scores for auditor, answer in answers.items()},
            action_errors=np.array([signals[name, target].behaviour["action_error"] for target in targets]),
            description=study.plan.methods[name].description,
        )
    return found


def gather(
    study: StudyAgents,
    suspects: Mapping[str, Suspect],
    probes: Entries,
    trajectories: Sequence[Trajectory],
    counts: dict[str, int],
) -> tuple[UnlearningResult, Results]:
    config, poison = study.plan.config, study.plan.config.data.poison
    alike = not poison and config.data.forget == "random"
    told = {name: auditing.released_calls(study, name, probes) for name in suspects if study.released_shadows}
    public: UnlearningResult = {
        "kind": "unlearning",
        **header(*PACKAGES),
        **compare_methods(suspects, study.split.roles, config.controls, config.margin, config.tolerated_loss, alike),
        "study": config.study,
        # A path may name someone.
        "config": config.model_dump(exclude={**dict.fromkeys(UNPUBLISHED, True), "data": {"source", "columns"}}),
        "agents": counts,
        "data": _data(study, trajectories),
        "skipped_controls": [name for name in CONTROLS if name not in config.controls],
        "poisoning": recovery({name: suspects[name].returns for name in config.methods}) if poison else None,
        "released_trajauditor": diagnostic(told, suspects, study.split.roles) if told else None,
    }
    secrets = {"private": True, "config": config.model_dump(), "records": _records(study, suspects, trajectories)}
    return public, {**public, **secrets}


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
