"""Observations of any structure as one array."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def joined(value: Any, steps: bool = True) -> np.ndarray:
    """One array, with a row for each step if `steps`. A tuple's or dict's parts go side by side, less any text."""
    if not isinstance(value, Mapping | tuple):
        return np.asarray(value)
    parts = [joined(part, steps) for part in (map(value.get, sorted(value)) if isinstance(value, Mapping) else value)]
    return np.hstack([part.reshape(len(part) if steps else 1, -1) for part in parts if part.dtype.kind not in "SU"])
