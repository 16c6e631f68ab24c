"""A CPU module's forward and backward passes in NumPy, on the module's own weights.

These networks are so small that autograd's bookkeeping costs several times their arithmetic.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from vestige.agents.ppo import networks
from vestige.agents.ppo.autograd_layer import AutogradLayer
from vestige.agents.ppo.direct_layers import Grads, Layer, encoder_for, layers_of
from vestige.agents.ppo.grid_layers import ConvolvedWindows, OneHotLines, lines_of
from vestige.agents.ppo.module import ActorCritic

Function = Callable[[np.ndarray], np.ndarray]


class DirectNetwork:
    def __init__(self, module: ActorCritic, by_row: bool = False) -> None:
        """With `by_row`, rows share no work, so that `clipped_backward` can tell their gradients apart."""
        parameters = list(module.parameters())
        sizes = [parameter.numel() for parameter in parameters]
        self.gradient = np.zeros(sum(sizes), np.float32)  # `backward` fills it, in the parameters' order
        parts = np.split(self.gradient, np.cumsum(sizes)[:-1])
        grads = {owner: part.reshape(owner.shape) for owner, part in zip(parameters, parts, strict=True)}
        self.grads: Mapping[torch.Tensor, np.ndarray] = grads
        self.encode, self._trunk = _trunk(module, grads, by_row)
        self._actor, self._critic = layers_of(module.actor, grads), layers_of(module.critic, grads)
        self._acting, self._layers = self._trunk + self._actor, self._trunk + self._actor + self._critic

    def actor(self) -> Function:
        """From observations to the actor's outputs, for as long as the weights stay as they are."""
        self._layers[0].prepare()
        return lambda observations: _forward(self._acting, self.encode(observations))

    def forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actor's outputs and the values, for observations as `encode` gives them."""
        self._layers[0].prepare()
        embeddings = _forward(self._trunk, features)
        return _forward(self._actor, embeddings), _forward(self._critic, embeddings).ravel()

    def backward(self, output_grads: np.ndarray, value_grads: np.ndarray) -> None:
        self._pass_back(output_grads, value_grads)
        for layer in self._layers:
            layer.fill_gradient()

    def clipped_backward(self, output_grads: np.ndarray, value_grads: np.ndarray, clip: float) -> None:
        """Like `backward`, with each row's gradient cut to the norm `clip` before they are summed."""
        self._pass_back(output_grads, value_grads)
        norms = np.sqrt(sum(layer.squared_norms(len(value_grads)) for layer in self._layers))
        scale = np.minimum(1, clip / (norms + 1e-12)).astype(np.float32)
        for layer in self._layers:
            layer.grad = layer.grad * np.repeat(scale, len(layer.grad) // len(scale))[:, None]
            layer.fill_gradient()

    def _pass_back(self, output_grads: np.ndarray, value_grads: np.ndarray) -> None:
        _backward(self._actor, output_grads)
        _backward(self._critic, value_grads[:, None])
        if self._trunk:
            grad = self._actor[0].input_grad()
            grad += self._critic[0].input_grad()
            _backward(self._trunk, grad)


def _trunk(module: ActorCritic, grads: Grads, by_row: bool) -> tuple[Function, list[Layer]]:
    trunk: Any = module.trunk
    encoder, simulated = module.encoder, module.model_config["task"].family and not by_row
    if isinstance(trunk, networks.OwnTrunk):
        return encoder_for(encoder), [AutogradLayer(trunk, grads)]
    if simulated and isinstance(encoder, networks.OneHot):
        return lines_of, [OneHotLines(encoder, trunk[0], grads)]
    if simulated and isinstance(encoder, networks.Patches):
        return lines_of, [ConvolvedWindows(trunk[0], trunk[4], grads), *layers_of(trunk, grads)[2:]]
    return encoder_for(encoder), layers_of(trunk, grads)


def _forward(layers: list[Layer], x: np.ndarray) -> np.ndarray:
    for layer in layers:
        x = layer.forward(x)
    return x


def _backward(layers: list[Layer], grad: np.ndarray) -> None:
    for layer in layers[:0:-1]:
        layer.backward(grad)
        grad = layer.input_grad()
    layers[0].backward(grad)
