"""The groups of a named column, among which the audit looks for the most exposed."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vestige.records.log_members import Logged
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import Subgroup

FEWEST, MOST_GROUPS, FEW_VALUES = 10, 20, 12  # on each side of a group; of a column; and before numbers go in quarters


def subgroups(column: str, sample: Sequence[Logged], unit: np.ndarray) -> list[Subgroup]:
    """A person counts under their commonest value. A group that is too small to judge is left out."""
    cells = [Counter[str]() for _ in range(unit.max() + 1)]
    member = np.zeros(len(cells), bool)
    for episode, number in zip(sample, unit, strict=True):
        cells[number][episode.cells[column]] += 1
        member[number] = episode.member
    values = _labels([own.most_common(1)[0][0] for own in cells])
    found = [Subgroup(column, value, values == value) for value, _ in Counter(values.tolist()).most_common()]
    if not (large := [own for own in found if min(member[own.records].sum(), (~member[own.records]).sum()) >= FEWEST]):
        raise UserError(f"--exposure-by {column}: none of its values has {FEWEST} members and {FEWEST} non-members")
    return large[:MOST_GROUPS]


def _labels(cells: list[str]) -> np.ndarray:
    try:
        numbers = np.array([cell.replace(",", ".") or "nan" for cell in cells], float)
    except ValueError:
        return np.array([cell or "empty" for cell in cells])
    known = numbers[~np.isnan(numbers)]
    if len({*known}) <= FEW_VALUES:
        return np.array(["empty" if np.isnan(number) else f"{number:g}" for number in numbers])
    ends = np.unique(np.quantile(known, [0, 0.25, 0.5, 0.75, 1], method="nearest"))
    quarter = np.searchsorted(ends[1:-1], numbers)
    return np.array(
        [
            "empty" if np.isnan(own) else f"{ends[n]:g} to {ends[n + 1]:g}"
            for own, n in zip(numbers, quarter, strict=True)
        ]
    )
