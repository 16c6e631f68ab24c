"""What an attack may see. A target comes as `Signals`, which have no place for its memberships."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

FLAT = 1e-6  # a spread below this share of a series' size is float32 rounding


@dataclass(frozen=True, eq=False)
class Signals:
    """One agent's rollouts on every record of the pool. Steps lie end to end, in the order of `lengths`."""

    lengths: np.ndarray  # (records, rollouts)
    rewards: np.ndarray  # (steps,)
    values: np.ndarray
    rewards_to_go: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        """The first step of each rollout."""
        return np.cumsum(self.lengths) - self.lengths.ravel()

    def sums(self, per_step: np.ndarray) -> np.ndarray:
        """(records, rollouts)"""
        return np.add.reduceat(per_step, self.starts, dtype=np.float64).reshape(self.lengths.shape)

    @cached_property
    def returns(self) -> np.ndarray:
        """(records, rollouts)"""
        return self.sums(self.rewards)

    @cached_property
    def correlations(self) -> np.ndarray:
        """Pearson's, between each rollout's values and rewards-to-go. 0 where there is none."""
        return np.nan_to_num(self._pearson)

    @property
    def uncorrelated(self) -> np.ndarray:
        """The rollouts that have no correlation: those of one step, or with a constant series."""
        return np.isnan(self._pearson)

    @cached_property
    def _pearson(self) -> np.ndarray:
        return self.sums(self._standardised(self.values) * self._standardised(self.rewards_to_go)) / self.lengths

    def _standardised(self, series: np.ndarray) -> np.ndarray:
        lengths = self.lengths.ravel()
        mean = self.sums(series).ravel() / lengths
        centred = series - np.repeat(mean, lengths)
        spread = np.sqrt(self.sums(centred**2).ravel() / lengths)
        return centred / np.repeat(np.where(spread > FLAT * np.abs(mean), spread, np.nan), lengths)


@dataclass(frozen=True, eq=False)
class Shadow:
    """An agent that the attacker trained, and whose members it therefore knows."""

    signals: Signals
    member: np.ndarray  # (records,) of bool


@dataclass(frozen=True, eq=False)
class Scores:
    """An attack's answer. It calls a record a member when the score is above the threshold."""

    values: np.ndarray  # (targets, records)
    threshold: float
