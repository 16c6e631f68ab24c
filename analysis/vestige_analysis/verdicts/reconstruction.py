"""Whether the maps that were reconstructed from the targets are closer to the truth than the controls' are."""

import numpy as np

from vestige_analysis.results.study import Cells, Reconstruction
from vestige_analysis.stats.intervals import mean_interval


def judge_reconstruction(targets: np.ndarray, controls: np.ndarray, learned: np.ndarray) -> Reconstruction:
    """Each holds a share of cells for every target. A task's maps have most cells in common, hence the controls.

    `learned` has a row for the targets and one for their controls. Any target would beat a control that never
    learned the task, so such pairs are left out of the test.
    """
    gains = (targets - controls)[learned[1]]
    interval = list(mean_interval(gains[None])) if len(gains) > 1 else None
    return {
        "verdict": "leaks" if interval and interval[0] > 0 else "inconclusive",
        "targets": _cells(targets),
        "controls": _cells(controls),
        "gain": float(np.mean(gains if len(gains) else targets - controls)),
        "gain_interval": interval,
        "never_learned": int((~learned).sum()),
    }


def _cells(shares: np.ndarray) -> Cells:
    return {"cells": float(shares.mean()), "exact": int((shares == 1).sum()), "each": shares.tolist()}
