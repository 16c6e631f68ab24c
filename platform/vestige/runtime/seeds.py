"""Independent random streams under one seed."""

import numpy as np


def stream(seed: int, *path: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


def derived(seed: int, *path: int) -> int:
    return int(stream(seed, *path).integers(2**63))
