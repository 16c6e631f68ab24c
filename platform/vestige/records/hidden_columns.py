"""The columns of a log that attribute inference tries to recover, with the values that it tries for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vestige.records.lists import column_name
from vestige.records.trajectories import Trajectories
from vestige_analysis.errors import UserError

MOST_BY_DEFAULT, WIDEST = 8, 200  # columns that are inferred unasked; and no picture is searched for them
FEW_VALUES, GRID, MOST_CATEGORIES = 12, 20, 30
MOST_ROWS = 400_000  # that one agent is asked about for one column. Beyond that, each episode gives its first steps


@dataclass(frozen=True, eq=False)
class Hidden:
    """All that the attacker knows of a column. It does not hold anyone's value."""

    name: str
    place: int  # in the flat observation, or among a raw table's columns
    candidates: np.ndarray
    tolerance: float  # within which a guess at a continuous column is right, or 0
    steps: np.ndarray  # of each episode, so many are asked about
    guess: np.ndarray  # for each of those steps, the number of its guess: one for an owner, an episode or the step

    @property
    def identity(self) -> list[Any]:
        return [self.place, [*map(str, self.candidates)], int(self.steps.sum()), int(self.guess.max())]

    def asked(self, log: Trajectories) -> np.ndarray:
        """For each step of the log."""
        first = np.repeat(log.lengths.cumsum() - log.lengths, log.lengths)
        return np.arange(len(first)) - first < np.repeat(self.steps, log.lengths)

    def truth(self, log: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """For each guess, the true value and the first episode that it is about."""
        first = np.unique(self.guess, return_index=True)[1]
        return values_in(log, self.place)[self.asked(log)][first], np.repeat(np.arange(len(log)), self.steps)[first]


def values_in(log: Trajectories, place: int) -> np.ndarray:
    """At each step."""
    if log[0].rows is None:
        return np.concatenate(
            [own.observations.reshape(len(own.observations), -1)[: own.transitions, place] for own in log]
        )
    name = log[0].rows.dtype.names[place]
    values = np.concatenate([episode.rows[name][: episode.transitions] for episode in log])  # type: ignore[index]
    return np.where(np.isinf(values), np.nan, values) if values.dtype.kind == "f" else values


def hidden_columns(log: Trajectories, names: Sequence[str], asked: Sequence[str]) -> tuple[list[Hidden], list[str]]:
    """Those that were `asked` for, and those that are fixed within every episode. Then any that are too many."""
    places = [_place(name, names) for name in asked]
    episode = np.repeat(np.arange(len(log)), log.lengths)
    fixed = [
        place for place in range(len(names) if len(names) <= WIDEST else 0) if _is_fixed(_codes(log, place), episode)
    ]
    fixed = [place for place in fixed if place not in places and _codes(log, place).max() > 0]
    chosen = dict.fromkeys(places + fixed[:MOST_BY_DEFAULT])
    return [_hidden(log, names[place], place, episode) for place in chosen], [
        names[place] for place in fixed[MOST_BY_DEFAULT:]
    ]


def _place(name: str, names: Sequence[str]) -> int:
    for form in str, column_name:
        if places := [
            place
            for place, own in enumerate(names)
            if form(name) in (form(own), form(own).removeprefix(form("observation ")))
        ]:
            return places[0]
    raise UserError(
        f"--infer {name}: that is not one of the observation's columns, which are {', '.join(names[:40])}. The logged "
        "actions are always tested"
    )


def _codes(log: Trajectories, place: int) -> np.ndarray:
    """A number for each value from 0, and −1 for an empty cell."""
    import pandas as pd  # it takes a second

    return pd.factorize(values_in(log, place))[0]


def _is_fixed(codes: np.ndarray, within: np.ndarray) -> bool:
    first, number = np.unique(within, return_index=True, return_inverse=True)[1:]
    return bool((codes == codes[first][number]).all())


def _hidden(log: Trajectories, name: str, place: int, episode: np.ndarray) -> Hidden:
    values, codes = values_in(log, place), _codes(log, place)
    if codes.max() < 1:
        raise UserError(f"--infer {name}: the column has only one value, so there is nothing to recover")
    owner = log.units[episode]
    guess = next((within for within in (owner, episode) if _is_fixed(codes, within)), np.arange(len(episode)))
    firsts = np.unique(guess, return_index=True)[1]
    known = firsts[codes[firsts] >= 0]
    if values.dtype.kind == "O" or codes.max() < FEW_VALUES:
        commonest = np.argsort(-np.bincount(codes[known]), kind="stable")[:MOST_CATEGORIES]
        candidates, tolerance = values[[known[codes[known] == code][0] for code in commonest]], 0.0
        candidates = candidates if values.dtype.kind == "O" else np.sort(candidates)
    else:
        candidates = np.unique(np.quantile(values[known], (np.arange(GRID) + 0.5) / GRID, method="nearest"))
        tolerance = _rounded(values[known].std() / 4)
    most = log.lengths.max()
    while most > 1 and np.minimum(log.lengths, most).sum() * len(candidates) > MOST_ROWS:
        most = min(most - 1, int(0.9 * most))
    hidden = Hidden(name, place, candidates, tolerance, np.minimum(log.lengths, most), guess)
    return replace(hidden, guess=np.unique(guess[hidden.asked(log)], return_inverse=True)[1])


def _rounded(size: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(size))
    return float(f"{min((digit * power for digit in (1, 2, 5, 10)), key=lambda own: abs(math.log(own / size))):.1g}")
