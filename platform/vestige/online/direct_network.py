"""A CPU module's forward and backward passes in NumPy, on the module's own weights.

These networks are so small that autograd's bookkeeping costs several times their arithmetic.
"""

from collections.abc import Mapping

import numpy as np
import torch

from vestige.online.direct_layers import Layer, encoder_for, layers_of
from vestige.online.module import ActorCritic


class DirectNetwork:
    def __init__(self, module: ActorCritic) -> None:
        self.encode = encoder_for(module.encoder)
        parameters = list(module.parameters())
        sizes = [parameter.numel() for parameter in parameters]
        self.gradient = np.zeros(sum(sizes), np.float32)  # `backward` fills it, in the parameters' order
        parts = np.split(self.gradient, np.cumsum(sizes)[:-1])
        slopes = {owner: part.reshape(owner.shape) for owner, part in zip(parameters, parts, strict=True)}
        self.slopes: Mapping[torch.Tensor, np.ndarray] = slopes
        self._trunk, self._actor, self._critic = (
            layers_of(stack, slopes) for stack in (module.trunk, module.actor, module.critic)
        )
        self._acting, self._layers = self._trunk + self._actor, self._trunk + self._actor + self._critic

    def actor_outputs(self, observations: np.ndarray) -> np.ndarray:
        return _forward(self._acting, self.encode(observations))

    def values(self, observations: np.ndarray) -> np.ndarray:
        return _forward(self._trunk + self._critic, self.encode(observations)).ravel()

    def forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actor's outputs and the values."""
        embeddings = _forward(self._trunk, features)
        return _forward(self._actor, embeddings), _forward(self._critic, embeddings).ravel()

    def backward(self, output_slopes: np.ndarray, value_slopes: np.ndarray) -> None:
        self._pass_back(output_slopes, value_slopes)
        for layer in self._layers:
            layer.fill_gradient()

    def clipped_backward(self, output_slopes: np.ndarray, value_slopes: np.ndarray, clip: float) -> None:
        """Like `backward`, with each row's gradient cut to the norm `clip` before they are summed."""
        self._pass_back(output_slopes, value_slopes)
        norms = np.sqrt(sum(layer.squared_norms(len(value_slopes)) for layer in self._layers))
        scale = np.minimum(1, clip / (norms + 1e-12)).astype(np.float32)
        for layer in self._layers:
            layer.slope = layer.slope * np.repeat(scale, len(layer.slope) // len(scale))[:, None]
            layer.fill_gradient()

    def _pass_back(self, output_slopes: np.ndarray, value_slopes: np.ndarray) -> None:
        _backward(self._actor, output_slopes)
        _backward(self._critic, value_slopes[:, None])
        if self._trunk:
            _backward(self._trunk, self._actor[0].input_slope() + self._critic[0].input_slope())


def _forward(layers: list[Layer], x: np.ndarray) -> np.ndarray:
    for layer in layers:
        x = layer.forward(x)
    return x


def _backward(layers: list[Layer], slope: np.ndarray) -> None:
    for layer in layers[:0:-1]:
        layer.backward(slope)
        slope = layer.input_slope()
    layers[0].backward(slope)
