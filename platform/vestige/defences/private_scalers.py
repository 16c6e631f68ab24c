"""What a log's columns hold, from noisy histograms in which every owner weighs the same."""

from dataclasses import dataclass

import numpy as np

from vestige.defences.noise import normal

RELEASES = 3  # one finds each column's order of magnitude, one narrows its range, and one measures within that
POWERS = 4.0 ** np.arange(-8, 17)
BINS, CLEAR = 12, 3.5  # a bin counts if it stands so many standard deviations of the noise above 0
MOST_ACTIONS, CLEAR_ACTION = 1000, 5  # noise alone lifts one of so many bins that high once in 3,500 times


@dataclass(frozen=True)
class Scales:
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    owners: float


def histograms(rows: np.ndarray, owner: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(columns, bins). An owner adds 1 to each column's sum, so removing one moves the whole by √columns at most."""
    weights, bins = 1 / np.bincount(owner)[owner], edges.shape[1] - 1
    places = (np.searchsorted(own[1:-1], column, "right") for column, own in zip(rows.T, edges, strict=True))
    return np.array([np.bincount(place, weights, bins) for place in places])


def private_scales(
    rows: np.ndarray, owner: np.ndarray, multiplier: float, seeded: np.random.Generator | None
) -> Scales:
    """RELEASES uses of the Gaussian mechanism, each with this noise multiplier."""
    columns = np.arange(rows.shape[1])
    edges, sigma = np.tile(np.hstack([-POWERS[::-1], POWERS]), (len(columns), 1)), multiplier * np.sqrt(len(columns))
    for release in range(RELEASES):
        counts = histograms(rows, owner, edges)
        counts += sigma * normal(counts.size, seeded).reshape(counts.shape)
        counted = counts >= np.minimum(CLEAR * sigma, counts.max(1, keepdims=True))
        if release < RELEASES - 1:  # half a bin more on each side, for a tail that the noise hid
            first, last = counted.argmax(1), counted.shape[1] - counted[:, ::-1].argmax(1)
            low, high = edges[columns, first], edges[columns, last]
            low, high = (
                (low + edges[columns, (first - 1).clip(0)]) / 2,
                (high + edges[columns, (last + 1).clip(max=counted.shape[1])]) / 2,
            )
            edges = np.linspace(low, high, BINS + 1, axis=1)
    weights = np.where(counted, np.abs(counts), 0) + 1e-12
    middles, width = (edges[:, 1:] + edges[:, :-1]) / 2, edges[:, 1] - edges[:, 0]
    mean = np.average(middles, 1, weights)
    variance = np.average((middles - mean[:, None]) ** 2, 1, weights) + width**2
    return Scales(edges[:, 0], edges[:, -1], mean, np.sqrt(variance), float(counts.sum(1).mean()))


def private_action_count(
    actions: np.ndarray, owner: np.ndarray, multiplier: float, seeded: np.random.Generator | None
) -> int:
    """One use of the Gaussian mechanism, on how many owners have each discrete action as their highest."""
    highest = np.zeros(owner.max() + 1, int)
    np.maximum.at(highest, owner, actions.ravel().clip(max=MOST_ACTIONS - 1).astype(int))
    counts = np.bincount(highest, minlength=MOST_ACTIONS) + multiplier * normal(MOST_ACTIONS, seeded)
    return int(np.flatnonzero(counts > CLEAR_ACTION * multiplier).max(initial=1)) + 1
