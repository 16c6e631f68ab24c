"""Which owners each teacher of `cross-fit` leaves out."""

import numpy as np

from vestige.records.record_set import RecordSet
from vestige_analysis.errors import UserError

PARTS = 3


def left_out(records: RecordSet, teachers: int, rng: np.random.Generator) -> np.ndarray:
    """(teachers, records). Each three teachers share out one shuffle of the owners, and each leaves its share out."""
    units = records.units
    if units.max() + 1 < PARTS:
        raise UserError(f"cross-fit needs the records of {PARTS} owners or more")
    parts = [rng.permutation(units.max() + 1)[units] % PARTS for _ in range(teachers // PARTS)]
    return np.array([shuffle == part for shuffle in parts for part in range(PARTS)])
