"""A CPU module's forward and backward passes in NumPy, on the module's own weights.

These networks are so small that autograd's bookkeeping costs several times their arithmetic.
Each layer here keeps what its backward pass needs from its latest forward pass.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from numba import njit
from scipy.special import expit
from torch import nn

from vestige.online import networks
from vestige.online.module import ActorCritic


class Layer(Protocol):
    def forward(self, x: np.ndarray) -> np.ndarray: ...

    def backward(self, slope: np.ndarray) -> np.ndarray:
        """From the loss's slope in this layer's output, which may be overwritten, to that in its input."""


class DirectNetwork:
    def __init__(self, module: ActorCritic) -> None:
        self._encoder = module.encoder
        parameters = list(module.parameters())
        sizes = [parameter.numel() for parameter in parameters]
        self.gradient = np.zeros(sum(sizes), np.float32)  # `backward` fills it, in the parameters' order
        parts = np.split(self.gradient, np.cumsum(sizes)[:-1])
        slopes = {owner: part.reshape(owner.shape) for owner, part in zip(parameters, parts, strict=True)}
        self.slopes: Mapping[torch.Tensor, np.ndarray] = slopes
        self._trunk, self._actor, self._critic = (
            [_Linear(layer, slopes) if isinstance(layer, nn.Linear) else _PLAIN[type(layer)](layer) for layer in stack]
            for stack in (module.trunk, module.actor, module.critic)
        )
        self._linear = [layer for layer in (*self._trunk, *self._actor, *self._critic) if isinstance(layer, _Linear)]

    def encode(self, observations: np.ndarray) -> np.ndarray:
        return self._encoder.forward(torch.from_numpy(observations)).numpy()

    def actor_outputs(self, observations: np.ndarray) -> np.ndarray:
        return _forward(self._actor, _forward(self._trunk, self.encode(observations)))

    def values(self, observations: np.ndarray) -> np.ndarray:
        return _forward(self._critic, _forward(self._trunk, self.encode(observations))).ravel()

    def forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actor's outputs and the values."""
        embeddings = _forward(self._trunk, features)
        return _forward(self._actor, embeddings), _forward(self._critic, embeddings).ravel()

    def backward(self, output_slopes: np.ndarray, value_slopes: np.ndarray) -> None:
        for layer in self._pass_back(output_slopes, value_slopes):
            layer.fill_gradient()

    def clipped_backward(self, output_slopes: np.ndarray, value_slopes: np.ndarray, clip: float) -> None:
        """Like `backward`, with each row's gradient cut to the norm `clip` before they are summed."""
        layers = self._pass_back(output_slopes, value_slopes)
        norms = np.sqrt(sum(layer.squared_norms() for layer in layers))
        scale = np.minimum(1, clip / (norms + 1e-12)).astype(np.float32)
        for layer in layers:
            layer.slope = layer.slope * np.repeat(scale, len(layer.slope) // len(scale))[:, None]
            layer.fill_gradient()

    def _pass_back(self, output_slopes: np.ndarray, value_slopes: np.ndarray) -> list["_Linear"]:
        slope = _backward(self._actor, output_slopes) + _backward(self._critic, value_slopes[:, None])
        if self._trunk:  # the features need no slope of their own
            self._linear[0].slope = _backward(self._trunk[1:], slope).reshape(len(self._linear[0].x), -1)
        return self._linear


def _forward(layers: list[Layer], x: np.ndarray) -> np.ndarray:
    for layer in layers:
        x = layer.forward(x)
    return x


def _backward(layers: list[Layer], slope: np.ndarray) -> np.ndarray:
    for layer in reversed(layers):
        slope = layer.backward(slope)
    return slope


class _Linear:
    def __init__(self, layer: nn.Linear, slopes: Mapping[torch.Tensor, np.ndarray]) -> None:
        self.weight, self.bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
        self.weight_slope, self.bias_slope = slopes[layer.weight], slopes[layer.bias]

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.shape, self.x = x.shape, x.reshape(-1, x.shape[-1])
        y = self.x @ self.weight.T
        _add_to_rows(y, self.bias)
        return y.reshape(*x.shape[:-1], -1)

    def backward(self, slope: np.ndarray) -> np.ndarray:
        self.slope = slope.reshape(len(self.x), -1)
        return np.dot(self.slope, self.weight).reshape(self.shape)

    def fill_gradient(self) -> None:
        np.matmul(self.slope.T, self.x, out=self.weight_slope)
        np.matmul(np.ones(len(self.slope), np.float32), self.slope, out=self.bias_slope)

    def squared_norms(self) -> np.ndarray:
        """Of each row's own gradient, the sum of slope ⊗ x over the places where the layer acts on that row."""
        slope, x = (array.reshape(self.shape[0], -1, array.shape[-1]) for array in (self.slope, self.x))
        if x.shape[1] ** 2 < self.weight.size:  # with few places, their inner products are the cheaper way
            return ((slope @ slope.mT) * (x @ x.mT + 1)).sum((1, 2))
        return np.square(slope.mT @ x).sum((1, 2)) + np.square(np.ones(x.shape[1], np.float32) @ slope).sum(1)


class _ReLU:
    def forward(self, x: np.ndarray) -> np.ndarray:
        self.y = _rectify(x)
        return self.y

    def backward(self, slope: np.ndarray) -> np.ndarray:
        slope *= self.y > 0
        return slope


class _Tanh:
    def forward(self, x: np.ndarray) -> np.ndarray:
        self.y = np.tanh(x, out=x)
        return self.y

    def backward(self, slope: np.ndarray) -> np.ndarray:
        return slope * (1 - self.y * self.y)


class _Sigmoid:
    def forward(self, x: np.ndarray) -> np.ndarray:
        self.y = expit(x)
        return self.y

    def backward(self, slope: np.ndarray) -> np.ndarray:
        return slope * self.y * (1 - self.y)


class _Flatten:
    def forward(self, x: np.ndarray) -> np.ndarray:
        self.shape = x.shape
        return x.reshape(len(x), -1)

    def backward(self, slope: np.ndarray) -> np.ndarray:
        return slope.reshape(self.shape)


class _Pool:
    def forward(self, x: np.ndarray) -> np.ndarray:
        self.x = x
        self.y = _largest(x)
        return self.y

    def backward(self, slope: np.ndarray) -> np.ndarray:
        return _to_first_largest(self.x, self.y, slope)


class _Windows:
    def __init__(self, layer: networks.Windows) -> None:
        self.index = layer.index.numpy()
        self.scatter = np.eye(9, dtype=np.float32)[:, self.index].copy()

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x.take(self.index, axis=1).reshape(len(x), 4, -1)

    def backward(self, slope: np.ndarray) -> np.ndarray:
        return self.scatter @ slope.reshape(len(slope), len(self.index), -1)


_PLAIN: dict[type, Callable[[Any], Layer]] = {
    nn.ReLU: lambda _: _ReLU(),
    nn.Tanh: lambda _: _Tanh(),
    nn.Sigmoid: lambda _: _Sigmoid(),
    nn.Flatten: lambda _: _Flatten(),
    networks.Pool: lambda _: _Pool(),
    networks.Windows: _Windows,
}


# NumPy is slow along axes as short as these.
@njit(cache=True)
def _add_to_rows(rows: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(rows)):
        for unit in range(len(bias)):
            rows[row, unit] += bias[unit]


@njit(cache=True)
def _rectify(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, np.float32(0))


@njit(cache=True)
def _largest(groups: np.ndarray) -> np.ndarray:
    x = groups.reshape(-1, 4, 16)
    y = np.empty((len(x), 16), np.float32)
    for cell in range(len(x)):
        for unit in range(16):
            y[cell, unit] = max(x[cell, 0, unit], x[cell, 1, unit], x[cell, 2, unit], x[cell, 3, unit])
    return y.reshape(len(groups), -1, 16)


@njit(cache=True)
def _to_first_largest(groups: np.ndarray, largest: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    x, y, left = groups.reshape(-1, 4, 16), largest.reshape(-1, 16), slopes.reshape(-1, 16)
    routed = np.empty_like(x)
    for cell in range(len(x)):
        for member in range(4):
            for unit in range(16):
                share = left[cell, unit] * np.float32(x[cell, member, unit] == y[cell, unit])
                routed[cell, member, unit] = share
                left[cell, unit] -= share
    return routed.reshape(groups.shape)
