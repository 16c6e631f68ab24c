"""vestige run unlearning-demo --set auditors=my_auditor:close_to_the_log"""

import numpy as np


def close_to_the_log(suspect, original, references, rng, margin: float = 0.0):
    """A trajectory is a member if the agent imitates it better than the references that never saw it do."""
    fits = np.array([one.signals.means(one.signals.log_probs) for one in references])
    never_saw = ~np.array([one.member for one in references])
    return suspect.means(suspect.log_probs) > fits.mean(0, where=never_saw) + margin
