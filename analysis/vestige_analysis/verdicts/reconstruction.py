"""Whether the maps that were reconstructed from the targets are closer to the truth than the controls' are."""

import numpy as np

from vestige_analysis.results import Fields
from vestige_analysis.stats.intervals import mean_interval


def judge_reconstruction(targets: np.ndarray, controls: np.ndarray, unlearned: int) -> Fields:
    """Each holds a share of cells for every target. A task's maps have most cells in common, hence the controls."""
    interval = list(mean_interval((targets - controls)[None])) if len(targets) > 1 else None
    sides = {"targets": targets, "controls": controls}
    return {
        "verdict": "leaks" if interval and interval[0] > 0 and not unlearned else "inconclusive",
        **{
            name: {"cells": float(own.mean()), "exact": int((own == 1).sum()), "each": own.tolist()}
            for name, own in sides.items()
        },
        "gain": float(np.mean(targets - controls)),
        "gain_interval": interval,
        "never_learned": unlearned,
    }
