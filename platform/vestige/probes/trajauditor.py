"""What TrajAuditor asks of a critic."""

import numpy as np

from vestige.agents.d3rlpy.algos import Algo, finite
from vestige.agents.on_log import CHUNK


def perturbed_values(critic: Algo, states: np.ndarray, actions: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The value, at a perturbed state, of the action that was chosen at the clean one."""
    moved = (states + noise).reshape(-1, *critic.observation_shape)
    parts = range(0, len(states), CHUNK)
    return finite(np.concatenate([critic.predict_value(moved[n : n + CHUNK], actions[n : n + CHUNK]) for n in parts]))
