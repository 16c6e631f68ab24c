"""The first layers of a `DirectNetwork` on the simulator's views, which skip nearly all of their arithmetic.

A view is made of parts: seven lines of cells, or nine windows of 3x3 cells. A batch has many views but few distinct
parts. So these layers work out what each distinct part adds to their output, and then only add up rows of that table.
"""

import itertools

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from numba import njit
from torch import nn

from vestige.agents.ppo import networks
from vestige.agents.ppo.direct_layers import CHANNELS, ZERO, Grads, Layer, keep_where_positive, pool, unpool
from vestige.records.simulator import CLOSED, DOOR, LOCKED, OPEN
from vestige.records.tasks import VIEW

COLOURS, BITS = len(COLOR_TO_IDX), 7  # a cell's number in CELLS takes so many bits
CELLS = np.array(
    [*itertools.product(range(len(OBJECT_TO_IDX)), range(COLOURS), [OPEN])]
    + [(DOOR, colour, state) for state in (CLOSED, LOCKED) for colour in range(COLOURS)],
    np.uint8,
)
WITHOUT_STATE = len(OBJECT_TO_IDX) * COLOURS
CELL, THREE_CELLS = 2**BITS - 1, 2 ** (3 * BITS) - 1
PATCHES = np.array([[[3 * i + j, 3 * i + j + 1, 3 * i + j + 3, 3 * i + j + 4] for j in (0, 1)] for i in (0, 1)]).ravel()


class OneHotLines(Layer):
    """The rectified first layer of `one-hot`."""

    def __init__(self, encoder: networks.OneHot, linear: nn.Linear, grads: Grads) -> None:
        super().__init__(linear, grads)
        inputs = encoder.table.numpy()[CELLS @ encoder.strides.numpy().astype(int)]
        self._ends, self._inputs = np.append(0, inputs.sum(1).cumsum()).astype(int), inputs.nonzero()[1].copy()
        self._turned = np.empty(self.weight.shape[::-1], np.float32)

    def prepare(self) -> None:
        _transpose(self.weight, self._turned)

    def forward(self, x: np.ndarray) -> np.ndarray:
        lines, self._rows = _numbered(x + (np.arange(VIEW) << BITS * VIEW))  # a line is another in another place
        self._pairs = _inputs_of(lines, self._ends, self._inputs, len(self._turned) // VIEW**2)
        self._table = np.zeros((len(lines), len(self.bias)), np.float32)
        _add_rows(self._table, self._pairs[0], self._turned, self._pairs[1])
        self.y = _rectified_sums(self._table, self._rows, self.bias)
        return self.y

    def backward(self, grad: np.ndarray) -> None:
        self.grad = grad
        keep_where_positive(grad, self.y)

    def fill_gradient(self) -> None:
        turned = np.zeros_like(self._turned)
        _add_rows(turned, self._pairs[1], _spread(self.grad, self._rows, len(self._table)), self._pairs[0])
        _transpose(turned, self._weight_grad)
        self.fill_bias_gradient()


class ConvolvedWindows(Layer):
    """The first convolution of `conv`, its pooling, and the rectified second convolution."""

    def __init__(self, first: nn.Linear, second: nn.Linear, grads: Grads) -> None:
        super().__init__(second, grads)
        self._first, self._width = Layer(first, grads), len(self.bias)

    def prepare(self) -> None:
        """A pooled cell can stand in each of the second convolution's four places."""
        self._by_place = self.weight.reshape(-1, 4, CHANNELS).swapaxes(0, 1).reshape(-1, CHANNELS)

    def forward(self, x: np.ndarray) -> np.ndarray:
        windows, numbers = _numbered(_windows(x))
        self._first.x, self._rows = _patches(windows), _places(numbers)
        self._first.y, self.x = self._first.x.dot(self._first.weight.T), np.empty((len(windows), CHANNELS), np.float32)
        pool(self._first.y, self._first.bias, self.x)
        self.y = _rectified_sums(self.x.dot(self._by_place.T).reshape(-1, self._width), self._rows, self.bias)
        return self.y

    def backward(self, grad: np.ndarray) -> None:
        self.grad = grad.reshape(self.y.shape)
        keep_where_positive(self.grad, self.y)

    def fill_gradient(self) -> None:
        by_window = _spread(self.grad, self._rows, 4 * len(self.x)).reshape(len(self.x), -1)
        by_place = by_window.T.dot(self.x).reshape(4, -1, CHANNELS)
        self._weight_grad.reshape(-1, 4, CHANNELS)[:] = by_place.swapaxes(0, 1)
        self.fill_bias_gradient()
        self._first.grad = np.empty_like(self._first.y)
        unpool(by_window.dot(self._by_place), self._first.y, self.x, self._first.grad)
        self._first.fill_gradient()


def lines_of(views: np.ndarray) -> np.ndarray:
    """(views, 7): each line of seven cells as one number. This is what both layers take."""
    return _lines(np.ascontiguousarray(views, np.uint8))


@njit(cache=True)
def _lines(views: np.ndarray) -> np.ndarray:
    lines = np.zeros((len(views), VIEW), np.int64)
    for row in range(len(views)):
        for i in range(VIEW):
            for j in range(VIEW):
                kind, colour, state = views[row, i, j, 0], views[row, i, j, 1], views[row, i, j, 2]
                cell = (WITHOUT_STATE + COLOURS * (state - 1) if state else COLOURS * kind) + colour
                lines[row, i] |= np.int64(cell) << BITS * j
    return lines


@njit(cache=True)
def _windows(lines: np.ndarray) -> np.ndarray:
    """(views, 9): the 3x3 cells behind each pooled cell, as one number."""
    windows = np.zeros((len(lines), 9), np.int64)
    for row in range(len(lines)):
        for place in range(9):
            for i in range(3):
                cells = lines[row, place // 3 * 2 + i] >> BITS * (place % 3 * 2) & THREE_CELLS
                windows[row, place] |= cells << 3 * BITS * i
    return windows


@njit(cache=True)
def _numbered(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct parts, and each part's number among them."""
    bits, count = 4, 0
    while 1 << bits < 2 * parts.size:
        bits += 1
    table, found, numbers = np.zeros(1 << bits, np.int32), np.empty(parts.size, np.int64), np.empty_like(parts)
    for row in range(len(parts)):
        for place in range(parts.shape[1]):
            part = parts[row, place]
            slot = np.int64(np.uint64(part) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
            while table[slot] and found[table[slot] - 1] != part:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                found[count], count = part, count + 1
                table[slot] = count
            numbers[row, place] = table[slot] - 1
    return found[:count], numbers


@njit(cache=True)
def _patches(windows: np.ndarray) -> np.ndarray:
    """Four rows for each window: the raw codes under the first convolution."""
    codes = np.empty((4 * len(windows), 12), np.float32)
    for row in range(len(windows)):
        for place in range(16):
            cell = windows[row] >> BITS * PATCHES[place] & CELL
            for channel in range(3):
                codes[4 * row + place // 4, place % 4 * 3 + channel] = CELLS[cell, channel]
    return codes


@njit(cache=True)
def _places(numbers: np.ndarray) -> np.ndarray:
    """Four rows for each view: the rows of the table that the second convolution adds up in each of its positions."""
    rows = np.empty((4 * len(numbers), 4), np.int64)
    for view in range(len(numbers)):
        for place in range(16):
            rows[4 * view + place // 4, place % 4] = 4 * numbers[view, PATCHES[place]] + place % 4
    return rows


@njit(cache=True)
def _inputs_of(lines: np.ndarray, ends: np.ndarray, inputs: np.ndarray, per_cell: int) -> np.ndarray:
    """(2, pairs): the number of a line, and an input that is 1 in it. A cell sets at most three."""
    pairs, count = np.empty((2, 3 * VIEW * len(lines)), np.int64), 0
    for number in range(len(lines)):
        for j in range(VIEW):
            cell, first = lines[number] >> BITS * j & CELL, ((lines[number] >> BITS * VIEW) * VIEW + j) * per_cell
            for one in range(ends[cell], ends[cell + 1]):
                pairs[0, count], pairs[1, count] = number, first + inputs[one]
                count += 1
    return pairs[:, :count]


@njit(cache=True)
def _add_rows(sums: np.ndarray, into: np.ndarray, terms: np.ndarray, taken: np.ndarray) -> None:
    for pair in range(len(into)):
        total, term = sums[into[pair]], terms[taken[pair]]
        for unit in range(len(total)):
            total[unit] += term[unit]


@njit(cache=True)
def _rectified_sums(table: np.ndarray, rows: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Each output is the bias and four or seven rows of the table. They are spelled out, so that one pass adds all."""
    sums = np.empty((len(rows), len(bias)), np.float32)
    for row in range(len(rows)):
        a, b, c, d = rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3]
        for unit in range(len(bias)):
            sums[row, unit] = bias[unit] + table[a, unit] + table[b, unit] + table[c, unit] + table[d, unit]
        if rows.shape[1] == VIEW:
            a, b, c = rows[row, 4], rows[row, 5], rows[row, 6]
            for unit in range(len(bias)):
                sums[row, unit] += table[a, unit] + table[b, unit] + table[c, unit]
    flat = sums.ravel()
    for place in range(len(flat)):
        flat[place] = ZERO if flat[place] < 0 else flat[place]
    return sums


@njit(cache=True)
def _spread(grads: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """The gradient of the table, from that of the sums of its `rows`."""
    table = np.zeros((size, grads.shape[1]), np.float32)
    for row in range(len(rows)):
        for place in range(rows.shape[1]):
            into = rows[row, place]
            for unit in range(grads.shape[1]):
                table[into, unit] += grads[row, unit]
    return table


@njit(cache=True)
def _transpose(matrix: np.ndarray, into: np.ndarray) -> None:
    for first in range(0, len(into), 8):
        for column in range(len(matrix)):
            for row in range(np.uint64(first), np.uint64(min(first + 8, len(into)))):
                into[row, column] = matrix[column, row]
