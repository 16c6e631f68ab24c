"""Observations of any structure, in batches."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def joined(value: Any, steps: bool = True) -> np.ndarray:
    """One array, with a row for each step if `steps`. A tuple's or dict's parts go side by side, less any text."""
    if not isinstance(value, Mapping | tuple):
        return np.asarray(value)
    parts = [joined(part, steps) for part in (map(value.get, sorted(value)) if isinstance(value, Mapping) else value)]
    return np.hstack([part.reshape(len(part) if steps else 1, -1) for part in parts if part.dtype.kind not in "SU"])


def parts_of(shape: Sequence[Any]) -> list[Any]:
    """The shape of each part. d3rlpy gives a tuple observation a list of shapes."""
    return [shape] if isinstance(shape[0], int) else list(shape)


def in_shape(rows: np.ndarray, shape: Sequence[Any]) -> Any:
    """A log's rows as d3rlpy takes them: an array, or a list of arrays for a tuple observation."""
    if isinstance(shape[0], int):
        return rows.reshape(-1, *shape)
    parts = np.split(rows.reshape(len(rows), -1), np.cumsum([*map(math.prod, shape)])[:-1], axis=1)
    return [part.reshape(-1, *own) for part, own in zip(parts, shape, strict=True)]


def stacked(observations: Sequence[Any]) -> Any:
    """A batch, which is a dict of arrays if the observations are dicts."""
    if isinstance(first := observations[0], Mapping):
        return {key: stacked([one[key] for one in observations]) for key in first}
    return np.array(observations)


def rows_in(batch: Any) -> int:
    return rows_in(next(iter(batch.values()))) if isinstance(batch, Mapping) else len(batch)


def rows_of(batch: Any, chosen: Any) -> Any:
    return {key: rows_of(part, chosen) for key, part in batch.items()} if isinstance(batch, Mapping) else batch[chosen]


def numbers_in(space: Any) -> int:
    """How many numbers a log holds for one observation of this space."""
    return sum(map(numbers_in, space.values())) if isinstance(space, Mapping) else math.prod(space.shape or ())


def unjoined(rows: np.ndarray, space: Any) -> Any:
    """A log's flat rows as a batch of this space: the reverse of `joined`."""
    if not isinstance(space, Mapping):
        return rows.reshape(len(rows), *space.shape).astype(space.dtype, copy=False)
    keys = sorted(space)
    parts = np.split(rows, np.cumsum([numbers_in(space[key]) for key in keys])[:-1], axis=1)
    return {key: unjoined(part, space[key]) for key, part in zip(keys, parts, strict=True)}
