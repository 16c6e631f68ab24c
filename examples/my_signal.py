"""vestige run demo --set signals=my_signal:roughness --set parameters.roughness.power=1"""

import numpy as np

import vestige


@vestige.signal(needs="values")
def roughness(agent, episodes, power: float = 2):
    """How much the critic's value jumps from one step to the next."""
    jumps = [np.diff(agent(episode.observations)["values"]) for episode in episodes]
    return np.log(np.sum(np.abs(np.concatenate(jumps)) ** power) + 1e-9)
