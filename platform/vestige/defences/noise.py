"""Random numbers on which a guarantee rests."""

import os

import numpy as np
from scipy.special import ndtri


def uniform(count: int, seeded: np.random.Generator | None) -> np.ndarray:
    """Strictly between 0 and 1. Without a generator, straight from the operating system: there is no state to guess."""
    drawn = seeded.bytes(8 * count) if seeded else os.urandom(8 * count)
    return ((np.frombuffer(drawn, np.uint64) >> 12) + 0.5) / 2**52


def normal(count: int, seeded: np.random.Generator | None) -> np.ndarray:
    return ndtri(uniform(count, seeded))
