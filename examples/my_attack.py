"""vestige run demo --set attacks=calibrated,my_attack:small_gradient --set parameters.small_gradient.order=1"""

import numpy as np

from vestige_analysis import Scores, attack


@attack(needs="weights")
def small_gradient(shadows, targets, rng, order: float = 2):
    """A record that the agent trained on has a smaller gradient than it has in the shadows."""

    def size(signals):
        return np.log(np.linalg.norm(signals.gradients, order, axis=1) + 1e-9)

    usual = np.mean([size(shadow.signals) for shadow in shadows], axis=0)
    return Scores(np.array([usual - size(target) for target in targets]))
