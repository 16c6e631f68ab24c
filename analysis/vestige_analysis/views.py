"""Score trajectories for membership, each against its own references. Nothing here knows who was forgotten.

The calibrated attack learns what ordinary training leaves behind. Unlearning can leave other marks, such as values
that are too low, so every signal is also a view by itself, and one view asks only how unusual a trajectory is.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from vestige_analysis.likelihood import Moments, likelihood_ratios, record_means, standardised

CALIBRATED = "calibrated"
Probed = Sequence[Mapping[str, np.ndarray]]  # for each agent, each signal's value for each record


def calibrated_views(suspects: Probed, references: Probed, member: np.ndarray) -> dict[str, np.ndarray]:
    """Scores of the shape (suspects, records). `member` holds the references' memberships."""
    names = list(references[0])
    own, known = (
        np.array([np.column_stack([one[n] for n in names]) for one in side]) for side in (suspects, references)
    )
    scaled = standardised(known)
    inside, outside = Moments.of(scaled, member), Moments.of(scaled, ~member)
    residuals = (standardised(own) - record_means(inside, outside)[1]) / np.sqrt(inside.variance)
    return {
        CALIBRATED: likelihood_ratios(own, known, member).values,
        **{name: residuals[..., column] for column, name in enumerate(names)},
        "oddness": (residuals**2).mean(-1),
    }
