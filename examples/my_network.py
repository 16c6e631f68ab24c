"""vestige run demo --set recipe.network=my_network:Normalised --set parameters.Normalised.width=64"""

import math

from torch import nn


class Normalised(nn.Sequential):
    """One layer with layer normalisation. Vestige puts the actor and the critic on top of it."""

    def __init__(self, observation_shape, width: int = 128):
        super().__init__(nn.Flatten(), nn.Linear(math.prod(observation_shape), width), nn.LayerNorm(width), nn.ReLU())
