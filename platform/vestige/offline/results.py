"""Hand the probes to the auditors, and only their answers, with the roles, to the statistics."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from vestige.offline.cast import REFERENCE, Cast, Place
from vestige.offline.methods import CONTROLS
from vestige.offline.probe import signals_in
from vestige.offline.trajectories import Trajectory
from vestige.settings import UNPUBLISHED
from vestige.store import Entry
from vestige_analysis import fingerprints
from vestige_analysis.deletion import Role, Suspect, audit_deletion
from vestige_analysis.exposure import exposure_table
from vestige_analysis.poisoning import recovery
from vestige_analysis.signals import Scores
from vestige_analysis.views import CALIBRATED, calibrated_views

PACKAGES = ("vestige", "ray", "torch", "d3rlpy", "gymnasium", "mujoco", "minari", "numpy", "scipy", "scikit-learn")
Entries = Mapping[Place, Entry]


def gather(
    cast: Cast, agents: Entries, probes: Entries, returns: Entries, trajectories: Sequence[Trajectory]
) -> tuple[dict[str, Any], dict[str, Any]]:
    config, split = cast.plan.config, cast.split
    targets, references = range(config.targets), [probes[REFERENCE, number] for number in range(config.references)]
    suspects = {}
    for name in cast.suspects:
        facts = [agents[name, target].facts for target in targets]
        suspects[name] = Suspect(
            views=calibrated_views(
                [signals_in(probes[name, target]) for target in targets], [*map(signals_in, references)], split.member
            ),
            calls=_calls(cast, name, probes, references),
            returns=np.array([returns[name, target].arrays["plain"] for target in targets]),
            discounted=np.array([returns[name, target].arrays["discounted"] for target in targets]),
            seconds=0 if name == "none" else float(np.mean([one["seconds"] for one in facts])),
            saw=np.array([np.isin([one.id for one in split.pool], own["saw"]) for own in facts]),
            diverged=any(one["diverged"] for one in facts),
            description=cast.plan.methods[name].description,
        )
    public = {
        **audit_deletion(
            suspects, split.roles, config.controls, config.margin, config.tolerated_loss, not config.data.poison
        ),
        "study": config.study,
        # A path may name someone.
        "config": config.model_dump(exclude={**dict.fromkeys(UNPUBLISHED, True), "data": {"source"}}),
        "versions": {package: version(package) for package in PACKAGES},
        "data": _data(cast, trajectories),
        "skipped_controls": [name for name in CONTROLS if name not in config.controls],
        "poisoning": recovery({name: suspects[name].returns for name in config.methods})
        if config.data.poison
        else None,
    }
    return public, {"private": True, "config": config.model_dump(), "records": _records(cast, suspects, trajectories)}


def _calls(cast: Cast, name: str, probes: Entries, references: list[Entry]) -> dict[str, np.ndarray]:
    """Which trajectories each paper's auditor takes for members of each target."""
    config, lengths = cast.plan.config, np.array([one.transitions for one in cast.split.pool])
    trained = np.array([probe.arrays["orl-auditor"] for probe in references])
    calls: dict[str, list[np.ndarray]] = {"trajauditor": [], "orl-auditor": []}
    for target in range(config.targets):
        own = probes[name, target].arrays
        tuned = np.array([probes[shadow, target].arrays["trajauditor"] for shadow in cast.shadows])
        calls["trajauditor"].append(
            fingerprints.trajauditor(own["trajauditor"], tuned, lengths, config.agent.gamma, config.trajauditor.alpha)
        )
        calls["orl-auditor"].append(
            fingerprints.orl_auditor(own["orl-auditor"], trained, cast.split.member, lengths, config.orl_auditor.alpha)
        )
    return {auditor: np.array(rows) for auditor, rows in calls.items()}


def _data(cast: Cast, trajectories: Sequence[Trajectory]) -> dict[str, Any]:
    plan, used = cast.plan, cast.split.rest + cast.split.pool
    return {
        "collected": plan.dataset is None,
        "retained": len(used) - plan.forgotten - plan.unseen,
        "forgotten": plan.forgotten,
        "unseen": plan.unseen,
        "steps": sum(map(len, used)),
        "return": float(np.mean([one.total_reward for one in trajectories])),
        "unlearning_steps": plan.config.method_settings()["steps"],
    }


def _records(cast: Cast, suspects: Mapping[str, Suspect], trajectories: Sequence[Trajectory]) -> list[dict[str, Any]]:
    """The forgotten and never-seen trajectories, by their exposure in the original. A poisoned copy has no number."""
    in_file = cast.plan.dataset.trajectories if cast.plan.dataset else trajectories
    numbers = {one.id: number for number, one in reversed(list(enumerate(in_file)))}
    contested = cast.split.roles[0] != Role.RETAINED
    names = [{"id": one.id, "episode": numbers.get(one.id)} for one in cast.split.chosen(contested)]
    scores = {name: Scores(suspect.views[CALIBRATED][:, contested]) for name, suspect in suspects.items()}
    return exposure_table(names, scores, cast.split.roles[:, contested] == Role.FORGOTTEN, "none")
