"""Hold what the attacks recovered against the truth. Only the excess over people whom the agent never saw is a leak."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vestige_analysis.attacks.disclosure import NEAR_ENOUGH, as_strangers, given_back, infer
from vestige_analysis.evidence import Disclosure
from vestige_analysis.results import Fields
from vestige_analysis.signals import Access, Scores, Shadow, Signals
from vestige_analysis.stats import intervals
from vestige_analysis.stats.controls import excess_of_members

LEVELS: tuple[Access, ...] = ("probabilities", "actions")


@dataclass(frozen=True, eq=False)
class Column:
    """A hidden column. The arrays have an item for each guess."""

    name: str
    candidates: np.ndarray
    tolerance: float
    truth: np.ndarray
    episode: np.ndarray  # the first that the guess is about
    person: np.ndarray


def inferred(
    number: int, column: Column, target: Signals, shadows: Sequence[Shadow], member: np.ndarray, unit: np.ndarray
) -> list[Disclosure]:
    """One for each kind of answer that the agent gives, the richest first. `member` and `unit` are by episode."""
    known = column.truth == column.truth  # which an empty cell is not
    inside, whose, found = member[column.episode][known], unit[column.episode][known], []
    if inside.all() or not inside.any():
        return []
    truth, weights = column.truth[known], 1 / np.bincount(column.person[known])[column.person[known]]
    for level in LEVELS:
        if (name := f"{level} {number}") not in target.candidates:
            continue
        belief = infer(target.candidates[name][known], column.candidates, column.tolerance)
        right, able = _is_right(belief, truth, column), [own for own in shadows if name in own.signals.candidates]
        beliefs = (infer(own.signals.candidates[name][known], column.candidates, column.tolerance) for own in able)
        theirs = np.array([_is_right(own, truth, column) for own in beliefs]).reshape(len(able), len(truth))
        never_saw = np.array([~own.member[column.episode][known] for own in able], bool).reshape(theirs.shape)
        gain = weights * (right - as_strangers(theirs, never_saw))
        sides = {"members": inside, "non_members": ~inside}
        shares = {side: float(np.average(right[own], weights=weights[own])) for side, own in sides.items()}
        figures: Fields = (
            excess_of_members(gain, weights, inside, whose) | shares | {"right": shares, "measure": "share"}
        )
        figures |= {
            "people": round(weights[inside].sum()),
            "tolerance": column.tolerance,
            "values": len(column.candidates),
        }
        if len(column.candidates) == 2 and not column.tolerance:
            figures |= _as_auc(belief[:, 1] - belief[:, 0], truth == column.candidates[1], inside)
        scores = Scores(_by_unit(gain, weights, whose, unit.max() + 1), None, level, f"Recovers {column.name}.")
        found.append(Disclosure(f"inference of {column.name} from the {level}", scores, figures, column.name))
    return found


def regurgitated(target: Signals, shadows: Sequence[Shadow], member: np.ndarray, unit: np.ndarray) -> Disclosure:
    (own, usual), steps = given_back(target, shadows), target.lengths.ravel()
    figures: Fields = excess_of_members(own - usual, steps, member, unit)
    for name, side in ("members", member), ("non_members", ~member):
        figures[name] = float(own[side].sum() / steps[side].sum())
    figures |= {"decisions": int(steps[member].sum()), "given_back": int(own[member].sum())}
    figures["predicted"] = round(usual[member].sum()) if shadows else None
    values = _by_unit(own - usual, steps, unit, unit.max() + 1)
    return Disclosure("regurgitation", Scores(values, None, "actions", "Repeats the logged decisions."), figures)


def _is_right(belief: np.ndarray, truth: np.ndarray, column: Column) -> np.ndarray:
    guesses = column.candidates[belief.argmax(1)]
    return np.abs(guesses - truth) <= column.tolerance * NEAR_ENOUGH if column.tolerance else guesses == truth


def _by_unit(amounts: np.ndarray, sizes: np.ndarray, unit: np.ndarray, count: int) -> np.ndarray:
    """(1, units). One whose cells are all empty gets the mean, which says nothing."""
    totals, sums = np.bincount(unit, amounts, count), np.bincount(unit, sizes, count)
    return np.where(sums > 0, totals / np.maximum(sums, 1e-12), amounts.sum() / sizes.sum()).round(9)[None]


def _as_auc(margin: np.ndarray, has_it: np.ndarray, inside: np.ndarray) -> Fields:
    sides = {"members": inside, "non_members": ~inside}
    if any(has_it[side].all() or not has_it[side].any() for side in sides.values()):
        return {}
    return {name: intervals.auc(margin[None, side], has_it[None, side]).mean for name, side in sides.items()} | {
        "measure": "auc"
    }
