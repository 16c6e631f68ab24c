"""The layers of a `DirectNetwork`: each is a matrix product, and one compiled pass for all that follows it.

A layer keeps what its backward pass needs from its latest forward pass.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np
import torch
from numba import njit
from scipy.special import expit
from torch import nn

from vestige.agents.ppo import networks

Grads = Mapping[torch.Tensor, np.ndarray]
ZERO = np.float32(0)
# The coefficients of Eigen's tanh in x², the highest power first.
_HIGHEST = -2.76076848e-16, 2.00018790e-13, -8.60467152e-11, 5.12229709e-08
TANH_ABOVE = tuple(np.array([*_HIGHEST, 1.48572236e-05, 6.37261929e-04, 4.89352456e-03], np.float32))
TANH_BELOW = tuple(np.array([1.19825839e-06, 1.18534706e-04, 2.26843463e-03, 4.89352519e-03], np.float32))
SATURATED = np.float32(7.9)
CHANNELS = 16  # of the pooled layer. The compiler needs to know it


class Layer:
    def __init__(self, linear: nn.Linear, grads: Grads) -> None:
        self.weight, self.bias = linear.weight.detach().numpy(), linear.bias.detach().numpy()
        self._weight_grad, self._bias_grad = grads[linear.weight], grads[linear.bias]
        self._columns, self._ones = self.weight.T, np.ones(0, np.float32)

    def prepare(self) -> None:
        """Called before a forward pass whenever the weights may have changed."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.x = x.reshape(-1, len(self._columns))
        self.y = self.x.dot(self._columns)
        return self.finish()

    def finish(self) -> np.ndarray:
        _add_bias(self.y, self.bias)
        return self.y

    def backward(self, grad: np.ndarray) -> None:
        """From the loss's gradient in the output, which may be overwritten, keep that in the product."""
        self.grad = grad

    def input_grad(self) -> np.ndarray:
        return self.grad.dot(self.weight)

    def fill_gradient(self) -> None:
        self.grad.T.dot(self.x, out=self._weight_grad)
        self.fill_bias_gradient()

    def fill_bias_gradient(self) -> None:
        if len(self._ones) < len(self.grad):
            self._ones = np.ones(len(self.grad), np.float32)
        self._ones[: len(self.grad)].dot(self.grad, out=self._bias_grad)

    def squared_norms(self, rows: int) -> np.ndarray:
        """Of each row's own gradient, the sum of grad ⊗ x over the places where the layer acts on that row."""
        grad, x = (array.reshape(rows, -1, array.shape[-1]) for array in (self.grad, self.x))
        if x.shape[1] ** 2 < self.weight.size:  # with few places, their inner products are the cheaper way
            return ((grad @ grad.mT) * (x @ x.mT + 1)).sum((1, 2))
        return np.square(grad.mT @ x).sum((1, 2)) + np.square(np.ones(x.shape[1], np.float32) @ grad).sum(1)


class _Rectified(Layer):
    def finish(self) -> np.ndarray:
        _add_bias_and_rectify(self.y, self.bias)
        return self.y

    def backward(self, grad: np.ndarray) -> None:
        self.grad = grad.reshape(self.y.shape)
        keep_where_positive(self.grad, self.y)


class _Tanh(Layer):
    def finish(self) -> np.ndarray:
        _add_bias_and_tanh(self.y, self.bias)
        return self.y

    def backward(self, grad: np.ndarray) -> None:
        self.grad = grad
        _through_tanh(grad, self.y)


class _Sigmoid(Layer):
    def finish(self) -> np.ndarray:
        _add_bias(self.y, self.bias)
        return expit(self.y, out=self.y)

    def backward(self, grad: np.ndarray) -> None:
        self.grad = grad * self.y * (1 - self.y)


class _Pooled(Layer):
    """The largest of each four rows, rectified, and set out as the windows of the next convolution."""

    windows = networks.Windows().index.numpy()
    scatter = np.eye(9, dtype=np.float32)[:, windows].copy()

    def finish(self) -> np.ndarray:
        self._cells = np.empty((len(self.y) // 4, CHANNELS), np.float32)
        pool(self.y, self.bias, self._cells)
        return self._cells.reshape(-1, 9, CHANNELS).take(self.windows, axis=1)

    def backward(self, grad: np.ndarray) -> None:
        self.grad = np.empty_like(self.y)
        by_cell = (self.scatter @ grad.reshape(-1, len(self.windows), CHANNELS)).reshape(self._cells.shape)
        unpool(by_cell, self.y, self._cells, self.grad)


_BY_WHAT_FOLLOWS: dict[type, type] = {nn.ReLU: _Rectified, nn.Tanh: _Tanh, nn.Sigmoid: _Sigmoid, type(None): Layer}
_BY_WHAT_FOLLOWS[networks.Pool] = _Pooled


def layers_of(stack: nn.Sequential, grads: Grads) -> list[Layer]:
    pairs = pairwise([*stack, None])
    return [_BY_WHAT_FOLLOWS[type(after)](one, grads) for one, after in pairs if isinstance(one, nn.Linear)]


def encoder_for(encoder: nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(encoder, networks.Patches):
        index = encoder.index.numpy().astype(np.uint8)
        return lambda views: _gather(views.reshape(len(views), -1), index)
    if isinstance(encoder, networks.OneHot):
        table, strides = encoder.table.numpy(), encoder.strides.numpy().astype(np.int64)
        return lambda views: table.take(_codes(views.reshape(-1, 3), strides), axis=0).reshape(len(views), -1)
    return lambda observations: observations.reshape(len(observations), -1).astype(np.float32)


# NumPy is slow along axes as short as these. Most work in place, since handing back an array takes a microsecond.
@njit(cache=True)
def _gather(rows: np.ndarray, index: np.ndarray) -> np.ndarray:
    gathered = np.empty((len(rows), len(index)), np.float32)
    for row in range(len(rows)):
        for place in range(len(index)):
            gathered[row, place] = rows[row, index[place]]
    return gathered


@njit(cache=True)
def _codes(cells: np.ndarray, strides: np.ndarray) -> np.ndarray:
    return cells[:, 0] * strides[0] + cells[:, 1] * strides[1] + cells[:, 2]


@njit(cache=True)
def _add_bias(rows: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(rows)):
        for unit in range(len(bias)):
            rows[row, unit] += bias[unit]


@njit(cache=True)
def _add_bias_and_rectify(rows: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(rows)):
        for unit in range(len(bias)):
            total = rows[row, unit] + bias[unit]
            rows[row, unit] = ZERO if total < 0 else total


@njit(cache=True, error_model="numpy", fastmath={"contract"})
def _add_bias_and_tanh(rows: np.ndarray, bias: np.ndarray) -> None:
    """A ratio of polynomials that is as exact as float32 allows, and five times as fast as NumPy's tanh."""
    for row in range(len(rows)):
        for unit in range(len(bias)):
            x = rows[row, unit] + bias[unit]
            x = SATURATED if x > SATURATED else -SATURATED if x < -SATURATED else x
            above, below = ZERO, ZERO
            for coefficient in TANH_ABOVE:
                above = above * (x * x) + coefficient
            for coefficient in TANH_BELOW:
                below = below * (x * x) + coefficient
            rows[row, unit] = x * above / below


@njit(cache=True)
def keep_where_positive(grads: np.ndarray, outputs: np.ndarray) -> None:
    grads, outputs = grads.ravel(), outputs.ravel()
    for place in range(len(grads)):
        grads[place] *= np.float32(outputs[place] > 0)


@njit(cache=True)
def _through_tanh(grads: np.ndarray, outputs: np.ndarray) -> None:
    grads, outputs = grads.ravel(), outputs.ravel()
    for place in range(len(grads)):
        grads[place] *= np.float32(1) - outputs[place] * outputs[place]


@njit(cache=True)
def pool(rows: np.ndarray, bias: np.ndarray, cells: np.ndarray) -> None:
    x = rows.reshape(-1, 4, CHANNELS)
    for cell in range(len(x)):
        for member in range(4):
            for unit in range(len(bias)):
                x[cell, member, unit] += bias[unit]
        for unit in range(len(bias)):
            cells[cell, unit] = max(x[cell, 0, unit], x[cell, 1, unit], x[cell, 2, unit], x[cell, 3, unit], ZERO)


@njit(cache=True)
def unpool(left: np.ndarray, rows: np.ndarray, cells: np.ndarray, routed: np.ndarray) -> None:
    """A cell's gradient goes to the first of its rows that was the largest."""
    x, to = rows.reshape(-1, 4, CHANNELS), routed.reshape(-1, 4, CHANNELS)
    keep_where_positive(left, cells)
    for cell in range(len(x)):
        for member in range(4):
            for unit in range(CHANNELS):
                share = left[cell, unit] * np.float32(x[cell, member, unit] == cells[cell, unit])
                to[cell, member, unit] = share
                left[cell, unit] -= share
