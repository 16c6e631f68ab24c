"""Did the poison do harm, and how much of it does each method undo?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vestige_analysis.stats.intervals import mean_interval
from vestige_analysis.verdicts.unlearning import ORIGINAL, RETRAINED


def recovery(returns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """From each method's returns, (targets, episodes), with the same starts for all. No harm means no recovery."""
    harm = returns[RETRAINED] - returns[ORIGINAL]
    interval = mean_interval(harm)
    gains = {name: own - returns[ORIGINAL] for name, own in returns.items()}
    shown, methods = interval[0] > 0, {}
    for name, gain in gains.items():
        share = float(gain.mean() / harm.mean()) if shown else None
        methods[name] = {"gain": float(gain.mean()), "gain_interval": list(mean_interval(gain)), "recovery": share}
    return {"harm": float(harm.mean()), "harm_interval": list(interval), "harm_shown": shown, "methods": methods}
