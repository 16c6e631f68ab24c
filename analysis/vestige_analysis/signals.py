"""What an attack may see, in every workflow. A target comes as `Signals`, which have no place for its memberships."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from vestige_analysis.errors import UserError

FLAT = 1e-6  # a spread below this share of a series' size is float32 rounding
Access = Literal["returns", "actions", "probabilities", "values", "weights"]
LEVELS: tuple[Access, ...] = get_args(Access)  # each includes those before it
NEEDS: dict[str, Access] = {
    **dict.fromkeys(("returns", "logged"), "returns"),
    **dict.fromkeys(("lengths", "rewards", "views", "actions", "chosen", "behaviour"), "actions"),
    **dict.fromkeys(("probabilities", "log_probs", "policy"), "probabilities"),
    **dict.fromkeys(("values", "rewards_to_go", "critic", "queries"), "values"),
    **dict.fromkeys(("weights", "gradients", "white_box"), "weights"),
}


def within(needs: Access, access: Access) -> bool:
    return LEVELS.index(needs) <= LEVELS.index(access)


class Signals:
    """One agent's answers on every record under audit. Steps lie end to end, in the order of `lengths`.

    On a map or a seed, the steps are those of the agent's own rollouts. A logged trajectory counts as one rollout,
    whose actions and rewards are the log's, and whose probabilities and values are the agent's.
    """

    logged: bool = False
    returns: np.ndarray  # (records, rollouts)
    lengths: np.ndarray  # (records, rollouts)
    rewards: np.ndarray  # (steps,)
    views: np.ndarray  # (steps,) a hash of each observation
    actions: np.ndarray  # (steps,) if discrete, else (steps, dimensions)
    chosen: np.ndarray  # (steps, dimensions), only on a log: the actions that the agent chooses there
    probabilities: np.ndarray  # (steps, actions); if continuous, the means and then the log spreads
    log_probs: np.ndarray  # (steps,) of the action taken
    values: np.ndarray  # (steps,)
    rewards_to_go: np.ndarray  # (steps,)
    # Named signals of shape (records,): means over a log's steps, or over all states of a simulated map.
    behaviour: dict[str, np.ndarray]  # only on a log: from the actions that the agent chooses there
    policy: dict[str, np.ndarray]
    critic: dict[str, np.ndarray]
    white_box: dict[str, np.ndarray]
    # These are there only if an attack asks for them.
    queries: dict[str, np.ndarray]  # its answers at every state of the maps
    weights: dict[str, np.ndarray]  # by PyTorch's names
    gradients: np.ndarray  # (records, weights): of the loss on each record, with the network's parameters end to end

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def shows(self, level: Access) -> bool:
        """Whether the agent gave these answers. One that only acts may still have a critic."""
        named = {"probabilities": "policy", "values": "critic"}.get(level, "")
        return level in vars(self) or bool(vars(self).get(named))

    @property
    def access(self) -> Access:
        return next(level for level in reversed(LEVELS) if self.shows(level))

    def limited_to(self, access: Access) -> "Signals":
        fields = {name: field for name, field in vars(self).items() if name in NEEDS and within(NEEDS[name], access)}
        return Signals(**fields)

    def joined(self, more: "Signals") -> "Signals":
        """With the fields and the named signals of another probe of the same agent."""
        fields = {name: field for name, field in vars(self).items() if name in NEEDS or name == "errors"}
        both = {name: fields[name] | one for name, one in vars(more).items() if isinstance(fields.get(name), dict)}
        return Signals(**fields | vars(more) | both)

    def __getattr__(self, name: str) -> Any:
        if name in NEEDS:
            raise UserError(f'an attack that reads `{name}` must declare needs="{NEEDS[name]}", if the agent gives it')
        raise AttributeError(f"Signals has no field {name!r}")

    @cached_property
    def starts(self) -> np.ndarray:
        """The first step of each rollout."""
        return np.cumsum(self.lengths) - self.lengths.ravel()

    def sums(self, per_step: np.ndarray) -> np.ndarray:
        """(records, rollouts)"""
        return np.add.reduceat(per_step, self.starts, dtype=np.float64).reshape(self.lengths.shape)

    def means(self, per_step: np.ndarray) -> np.ndarray:
        """(records,): the mean over each rollout's steps, then over the rollouts."""
        return (self.sums(per_step) / self.lengths).mean(1)

    @cached_property
    def rarity(self) -> np.ndarray:
        """(steps,): this record's share among the records whose rollouts meet the step's view."""
        records, rollouts = self.lengths.shape
        view = np.unique(self.views, return_inverse=True)[1]
        record = np.repeat(np.arange(records), self.lengths.sum(1))
        pairs, pair, visits = np.unique(view * records + record, return_inverse=True, return_counts=True)
        met = np.minimum(visits / rollouts, 1)
        return met[pair] / np.bincount(pairs // records, met)[view]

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


def in_common(agents: Sequence[Signals]) -> list[Signals]:
    """Each with only what all of them give, so that agents of different kinds can be held against each other."""
    fields = [{name: one for name, one in vars(agent).items() if name in NEEDS} for agent in agents]
    names = [name for name in fields[0] if all(name in own for own in fields)]
    if "probabilities" in names and len({own["probabilities"].shape[1] for own in fields}) > 1:
        names = [name for name in names if NEEDS[name] != "probabilities"]
    items = {
        name: [key for key in fields[0][name] if all(key in own[name] for own in fields)]
        for name in {"behaviour", "policy", "critic", "white_box"}.intersection(names)
    }
    kept = [
        {name: own[name] for name in names}
        | {name: {key: own[name][key] for key in keys} for name, keys in items.items()}
        for own in fields
    ]
    return [Signals(**{"policy": {}, "critic": {}} | own) for own in kept]


Features = Callable[[Signals], np.ndarray]


@dataclass(frozen=True, eq=False)
class Shadow:
    """An agent that the attacker trained, and whose members it therefore knows. In unlearning it is a reference."""

    signals: Signals
    member: np.ndarray  # (records,) of bool


@dataclass(frozen=True, eq=False)
class Scores:
    """An attack's answer. It calls a record a member when the score is above the threshold.

    Without a threshold, each record is called by the one that works best on other records.
    """

    values: np.ndarray  # (targets, records)
    threshold: float | None = None
    needs: Access | None = None
    description: str = ""
