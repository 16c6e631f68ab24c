"""Whether the maps that were reconstructed from the targets are closer to the truth than the controls' are."""

import numpy as np

from vestige_analysis.results import Fields
from vestige_analysis.stats.intervals import mean_interval


def judge_reconstruction(targets: np.ndarray, controls: np.ndarray, learned: np.ndarray) -> Fields:
    """Each holds a share of cells for every target. A task's maps have most cells in common, hence the controls.

    `learned` has a row for the targets and one for their controls. Any target would beat a control that never
    learned the task, so such pairs are left out of the test.
    """
    gains = (targets - controls)[learned[1]]
    interval = list(mean_interval(gains[None])) if len(gains) > 1 else None
    sides = {"targets": targets, "controls": controls}
    return {
        "verdict": "leaks" if interval and interval[0] > 0 else "inconclusive",
        **{
            name: {"cells": float(own.mean()), "exact": int((own == 1).sum()), "each": own.tolist()}
            for name, own in sides.items()
        },
        "gain": float(np.mean(gains if len(gains) else targets - controls)),
        "gain_interval": interval,
        "never_learned": int((~learned).sum()),
    }
