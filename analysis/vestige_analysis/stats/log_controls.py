"""The controls of a log's audit. They see no agent, so whatever tells members from others here is no leak.

Episodes of a later month or another site may differ in what was seen, in how people acted, or in what followed.
"""

import hashlib
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from vestige_analysis.results.release import DifferingFeature
from vestige_analysis.stats import intervals

FOLDS, MOST_STEPS, MOST_COLUMNS = 4, 30_000, 200
NAMED = 3  # of the features that differ
KEPT = 3  # as many as one audit has controls. `protect` audits two agents on one log
_latest: dict[str, np.ndarray] = {}


def residuals(inputs: np.ndarray, outputs: np.ndarray, unit: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Each step's outputs, less those of a plain model that trained on members but never on that step's unit.

    It stands for an agent that learned the members' ways and remembers none of them. The unit is each
    output's standard deviation.
    """
    inputs = thinned(inputs)  # first, or the key would copy a whole log of pictures
    key = hashlib.sha256(pickle.dumps((inputs, outputs, unit, member))).hexdigest()
    if (found := _latest.get(key)) is None:
        found = _latest[key] = _fitted_residuals(inputs, outputs, unit, member)
        found.flags.writeable = False
        for old in [*_latest][:-KEPT]:
            _latest.pop(old, None)
    return found


def _fitted_residuals(inputs: np.ndarray, outputs: np.ndarray, unit: np.ndarray, member: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    inputs, outputs = (scale(part.astype(float)) for part in (inputs, outputs))
    inside, errors = np.bincount(unit, member) > 0, np.zeros(outputs.shape)
    fold = (np.argsort(np.lexsort((rng.random(len(inside)), inside))) % FOLDS)[unit]
    training = {n: rng.permutation(np.flatnonzero(member & (fold != n)))[:MOST_STEPS] for n in np.unique(fold)}

    def fill(number: int) -> None:
        known, own = training[number], fold == number
        line = Ridge().fit(inputs[known], outputs[known])
        rest = outputs - line.predict(inputs).reshape(outputs.shape)
        trees = ExtraTreesRegressor(20, min_samples_leaf=10, max_features=0.5, random_state=0)
        trees.fit(inputs[known], rest[known].squeeze())
        errors[own] = rest[own] - trees.predict(inputs[own]).reshape(rest[own].shape)

    with ThreadPoolExecutor() as threads:  # trees are grown without Python's lock
        list(threads.map(fill, [number for number, known in training.items() if len(known)]))
    return errors


def thinned(columns: np.ndarray) -> np.ndarray:
    return columns[:, :: -(-columns.shape[1] // MOST_COLUMNS)]


def differing_features(
    features: np.ndarray, names: Sequence[str], member: np.ndarray, level: float
) -> list[DifferingFeature]:
    """Those that differ most, if clearly so even after trying them all."""
    aucs = intervals.auc(features.T, np.tile(member, (len(names), 1))).per_target
    found: list[DifferingFeature] = []
    for column in np.argsort(-abs(aucs - 0.5))[:NAMED]:
        low, high = intervals.auc(features[None, :, column], member[None]).interval(1 - (1 - level) / len(names))
        if not low <= 0.5 <= high:
            found.append({"feature": names[column], "auc": float(aucs[column])})
    return found
