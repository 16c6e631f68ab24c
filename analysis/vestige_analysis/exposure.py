"""How exposed each record is. All of this names records, and belongs in private/."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vestige_analysis.signals import Scores

Row = dict[str, Any]


def exposure_table(names: Sequence[Row], scores: Mapping[str, Scores], member: np.ndarray, strongest: str) -> list[Row]:
    """A row for each record, the most exposed first. `names` holds the fields that identify each.

    A member's exposure is the share of non-members that the strongest attack scores lower, ties counting half,
    averaged over the targets that trained on it. A record that none trained on has no exposure.
    """
    values, beaten = scores[strongest].values, np.empty(member.shape)
    for target, (score, inside) in enumerate(zip(values, member, strict=True)):
        others = np.sort(score[~inside])
        beaten[target] = sum(np.searchsorted(others, score, side) for side in ("left", "right")) / (2 * len(others))
    exposure, trained_on = _mean_as_member(beaten, member), member.sum(0) > 0
    return [
        {
            **names[index],
            "exposure": float(exposure[index]) if trained_on[index] else None,
            "member": member[:, index].tolist(),
            "scores": {name: attack.values[:, index].tolist() for name, attack in scores.items()},
        }
        for index in np.lexsort((-_mean_as_member(values, member), -exposure, ~trained_on))
    ]


def exposure_csv(table: Sequence[Row]) -> str:
    """A line for each record and target."""
    names = [field for field in table[0] if field not in ("exposure", "member", "scores")]
    file = io.StringIO()
    lines = csv.writer(file)
    lines.writerow([*names, "exposure", "target", "member", *map(_as_text, table[0]["scores"])])
    for row in table:
        for target, (member, *scores) in enumerate(zip(row["member"], *row["scores"].values(), strict=True)):
            lines.writerow(
                [*(_as_text(row[name]) for name in names), row["exposure"], target + 1, int(member), *scores]
            )
    return file.getvalue()


def _mean_as_member(values: np.ndarray, member: np.ndarray) -> np.ndarray:
    return values.mean(0, where=member | ~member.any(0))


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
