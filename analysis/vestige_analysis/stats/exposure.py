"""How exposed each record is. All of this names records, and belongs in private/."""

import numpy as np

from vestige_analysis.results import Fields
from vestige_analysis.signals import Scores


def exposure_table(names: list[Fields], scores: dict[str, Scores], member: np.ndarray, strongest: str) -> list[Fields]:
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


def _mean_as_member(values: np.ndarray, member: np.ndarray) -> np.ndarray:
    return values.mean(0, where=member | ~member.any(0))
