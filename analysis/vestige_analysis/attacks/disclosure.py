"""Attacks that learn more than membership: a hidden column of a person's record, and their logged decisions.

Each person is held only against the shadows that never saw them. Those that did would know the answer.
"""

from collections.abc import Sequence

import numpy as np

from vestige_analysis.signals import Shadow, Signals

NEAR_ENOUGH = 1 + 1e-4  # a tolerance allows for float32
CLOSE = 0.01  # a continuous action is given back if its squared distance is under this: a tenth of a standard deviation


def infer(fits: np.ndarray, candidates: np.ndarray, tolerance: float) -> np.ndarray:
    """A belief in each candidate, from an agent's `fits` with them, as (guesses, candidates). No true value is given.

    The shadows' fits are not taken off. That would spoil the guesses at strangers, and so invent an excess.
    """
    if not tolerance:
        return fits
    # A guess is right if it comes near, so each candidate takes in the chances of those around it.
    chances = np.exp(fits - fits.max(1, keepdims=True))
    near = np.abs(candidates[:, None] - candidates).astype(float) <= tolerance * NEAR_ENOUGH
    return np.log(chances @ near + 1e-30) + 1e-6 * fits


def as_strangers(theirs: np.ndarray, never_saw: np.ndarray) -> np.ndarray:
    """From (shadows, records): each record's mean over those that never saw it, or if none the others' mean."""
    known = never_saw.any(0)
    usual = theirs.sum(0, where=never_saw) / np.maximum(never_saw.sum(0), 1)
    return np.where(known, usual, usual[known].mean() if known.any() else 0)


def given_back(target: Signals, shadows: Sequence[Shadow]) -> tuple[np.ndarray, np.ndarray]:
    """For each episode: how many of its decisions the agent repeats, and how many a shadow that never saw it does."""
    own, lengths = _repeated(target), target.lengths.ravel()
    if not shadows:
        return own, lengths * own.sum() / lengths.sum()
    shares = np.array([_repeated(shadow.signals) / lengths for shadow in shadows])
    return own, lengths * as_strangers(shares, np.array([~shadow.member for shadow in shadows]))


def _repeated(agent: Signals) -> np.ndarray:
    chosen = agent.chosen
    if chosen.dtype.kind in "iu":
        return agent.sums((chosen == agent.actions.reshape(chosen.shape)).all(1).astype(float)).ravel()
    return agent.sums((agent.errors < CLOSE).astype(float)).ravel()
