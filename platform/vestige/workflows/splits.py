"""Which records each shadow trains on. A split is a function from the records to a `Spec` for each shadow.

Stored agents are found by their records and seeds, so a split must go on drawing what it drew.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from vestige.training.trainer import Spec


def given(specs: Sequence[Spec], records: Any) -> Sequence[Spec]:
    """Those that a study or a deletion has planned."""
    return specs


def in_turns(unit: np.ndarray, size: int, labels: Sequence[str], rng: Generator, records: Any) -> list[Spec]:
    """Each takes `size` units, such as owners, in turn from shuffles. So all are members about equally often."""
    waiting, specs = list[int](), []
    for label in labels:
        if len(waiting) < size:
            waiting = list(dict.fromkeys([*waiting, *rng.permutation(unit.max() + 1)]))
        specs.append(Spec(label, records.where(np.isin(unit, waiting[:size])), int(rng.integers(2**31))))
        waiting = waiting[size:]
    return specs


def in_halves(
    whole: Any, unit: np.ndarray, audited: np.ndarray, size: int, labels: Sequence[str], rng: Generator, records: Any
) -> list[Spec]:
    """Pairs of shadows halve the `audited` units of a `whole` log. Other units fill each up to `size` records."""
    sizes, halved = np.bincount(unit), np.unique(unit[audited])
    others, chosen = np.setdiff1d(unit, halved), list[np.ndarray]()
    while len(chosen) < len(labels):
        for half in np.array_split(rng.permutation(halved), 2):
            more = rng.permutation(others)
            more = more[sizes[more].cumsum() <= size - sizes[half].sum()]
            chosen.append(np.isin(unit, [*half, *more]))
    return [Spec(label, whole.where(own), int(rng.integers(2**31))) for label, own in zip(labels, chosen, strict=False)]
