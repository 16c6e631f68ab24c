"""How exposed each record is. All of this names records, and belongs in private/."""

from collections.abc import Mapping, Sequence

import numpy as np

from vestige_analysis.results import Fields
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.stats.surest import above_non_members


def exposure_table(
    names: list[Fields], scores: Mapping[str, Scores], member: np.ndarray, strongest: str
) -> list[Fields]:
    """A row for each record, the most exposed first. `names` holds the fields that identify each.

    A member's exposure is the share of non-members that the strongest attack scores lower, ties counting half,
    averaged over the targets that trained on it. A record that none trained on has no exposure.
    """
    values, beaten = scores[strongest].values, np.empty(member.shape)
    for target, (score, inside) in enumerate(zip(values, member, strict=True)):
        others = np.sort(score[~inside])
        beaten[target] = sum(np.searchsorted(others, score, side) for side in ("left", "right")) / (2 * len(others))
    exposure, trained_on = _mean_as_member(beaten, member), member.sum(0) > 0
    table = []
    for index in np.lexsort((-_mean_as_member(values, member), -exposure, ~trained_on)):
        row = {"exposure": float(exposure[index]) if trained_on[index] else None, "member": member[:, index].tolist()}
        own = {name: attack.values[:, index].tolist() for name, attack in scores.items()}
        table.append(names[index] | row | {"scores": own})
    return table


def outscoring(scores: Scores, member: np.ndarray, names: Sequence[str], accused: int) -> list[str]:
    """For one target, the members that outscore all but so many non-members. The most exposed come first."""
    found = np.flatnonzero(above_non_members(scores.values[0], member[0], accused))
    return [names[index] for index in found[np.argsort(-scores.values[0, found], kind="stable")]]


def exposed_steps(target: Signals, shadows: Sequence[Shadow], member: np.ndarray, count: int) -> list[Fields]:
    """The members' logged steps that the agent repeats best, against the references that never saw them.

    Without references, it is held against its own mean error on the non-members' steps.
    """
    record = np.repeat(np.arange(len(member)), target.lengths.ravel())
    unseen = np.array([~shadow.member[record] for shadow in shadows], bool).reshape(-1, len(record))
    usual = np.array([shadow.signals.errors for shadow in shadows]).reshape(unseen.shape).sum(0, where=unseen)
    usual = np.where(unseen.any(0), usual / np.maximum(unseen.sum(0), 1), target.errors[~member[record]].mean())
    # The gap alone would list steps that no agent comes near.
    gain = np.where(member[record], (usual - target.errors) * (usual / (usual + 4 * target.errors + 1e-12)), 0)
    return [
        {"record": int(record[step]), "step": int(step - target.starts[record[step]])}
        | {"error": float(target.errors[step]), "usual_error": float(usual[step])}
        for step in np.argsort(-gain, kind="stable")[:count]
        if gain[step] > 0
    ]


def _mean_as_member(values: np.ndarray, member: np.ndarray) -> np.ndarray:
    return values.mean(0, where=member | ~member.any(0))
