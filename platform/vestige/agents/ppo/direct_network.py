"""A CPU module's forward and backward passes in NumPy, on the module's own weights.

These networks are so small that autograd's bookkeeping costs several times their arithmetic.
"""

from collections.abc import Mapping

import numpy as np
import torch

from vestige.agents.ppo.direct_layers import Layer, encoder_for, layers_of
from vestige.agents.ppo.module import ActorCritic


class DirectNetwork:
    def __init__(self, module: ActorCritic) -> None:
        self.encode = encoder_for(module.encoder)
        parameters = list(module.parameters())
        sizes = [parameter.numel() for parameter in parameters]
        self.gradient = np.zeros(sum(sizes), np.float32)  # `backward` fills it, in the parameters' order
        parts = np.split(self.gradient, np.cumsum(sizes)[:-1])
        grads = {owner: part.reshape(owner.shape) for owner, part in zip(parameters, parts, strict=True)}
        self.grads: Mapping[torch.Tensor, np.ndarray] = grads
        stacks = module.trunk, module.actor, module.critic
        self._trunk, self._actor, self._critic = (layers_of(stack, grads) for stack in stacks)
        self._acting, self._layers = self._trunk + self._actor, self._trunk + self._actor + self._critic

    def actor_outputs(self, observations: np.ndarray) -> np.ndarray:
        return _forward(self._acting, self.encode(observations))

    def values(self, observations: np.ndarray) -> np.ndarray:
        return _forward(self._trunk + self._critic, self.encode(observations)).ravel()

    def forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actor's outputs and the values."""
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
            _backward(self._trunk, self._actor[0].input_grad() + self._critic[0].input_grad())


def _forward(layers: list[Layer], x: np.ndarray) -> np.ndarray:
    for layer in layers:
        x = layer.forward(x)
    return x


def _backward(layers: list[Layer], grad: np.ndarray) -> None:
    for layer in layers[:0:-1]:
        layer.backward(grad)
        grad = layer.input_grad()
    layers[0].backward(grad)
