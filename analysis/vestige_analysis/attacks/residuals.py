"""One score for each signal by itself: how far a trajectory lies from what its references give when they never saw it.

The calibrated attack learns what ordinary training leaves behind. Unlearning can leave other marks, such as values
that are too low, which these scores catch. `oddness` asks only how unusual a trajectory is.
"""

from collections.abc import Sequence

import numpy as np

from vestige_analysis.attacks.columns import named_signals, signal_table
from vestige_analysis.attacks.likelihood import Moments, record_means, standardised
from vestige_analysis.signals import Shadow, Signals


def residual_scores(references: Sequence[Shadow], targets: Sequence[Signals]) -> dict[str, np.ndarray]:
    known, member = (
        standardised(signal_table([one.signals for one in references])),
        np.array([one.member for one in references]),
    )
    inside, outside = Moments.of(known, member), Moments.of(known, ~member)
    residuals = (standardised(signal_table(targets)) - record_means(inside, outside)[1]) / np.sqrt(inside.variance)
    by_signal = {name: residuals[..., column] for column, name in enumerate(named_signals(targets[0]))}
    return by_signal | {"oddness": (residuals**2).mean(-1)}
