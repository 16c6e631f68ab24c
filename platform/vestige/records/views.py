"""Recognise equal observations, within a batch and across batches."""

import numpy as np
from numba import njit


def distinct(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct observations, and each row's index among them.

    A few maps give few views, so a network need only run on a fraction of a batch.
    """
    rows = _bytes_of(observations)
    first, index = _number(rows, _fnv(rows))
    return observations[first], index


def view_hashes(observations: np.ndarray) -> np.ndarray:
    """A 64-bit FNV-1a hash of each observation, to recognise a view in another batch."""
    return _fnv(_bytes_of(observations))


def _bytes_of(observations: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(observations).reshape(len(observations), -1).view(np.uint8)


@njit(cache=True)
def _fnv(rows: np.ndarray) -> np.ndarray:
    hashes = np.full(len(rows), 0xCBF29CE484222325, np.uint64)
    for start in range(0, len(rows), 64):  # many rows abreast, since each byte must wait for the one before
        some, own = rows[start : start + 64], hashes[start : start + 64]
        for place in range(rows.shape[1]):
            for row in range(len(some)):
                own[row] = (own[row] ^ np.uint64(some[row, place])) * np.uint64(0x100000001B3)
    return hashes.view(np.int64)


@njit(cache=True)
def _number(rows: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows in the order in which they first appear, through a hash table with linear probing."""
    table, first, index = np.full(2 * len(rows) + 1, -1), np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    count = 0
    for row in range(len(rows)):
        slot = hashes[row] % len(table)
        while table[slot] >= 0 and _differ(rows[row], rows[first[table[slot]]]):
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot], first[count], count = count, row, count + 1
        index[row] = table[slot]
    return first[:count], index


@njit(cache=True)
def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    bits = 0
    for place in range(len(one)):
        bits |= one[place] ^ other[place]
    return bits != 0
