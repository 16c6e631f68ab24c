"""Exact unlearning: an ensemble whose members train on disjoint shards, each with scalers of its own."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from vestige.store import Entry

MEMBERS = "members"


def shard_of(name: str, shards: int) -> int:
    """By an owner's name or a trajectory's hash alone, so that removing one never moves another."""
    return int(hashlib.sha256(name.encode()).hexdigest(), 16) % shards


def joined(members: Sequence[Entry], seconds: float) -> Entry:
    facts = [member.facts for member in members]
    return Entry(
        {f"{number}/{name}": array for number, member in enumerate(members) for name, array in member.arrays.items()},
        {
            MEMBERS: facts,
            "sha256": hashlib.sha256("".join(one["sha256"] for one in facts).encode()).hexdigest(),
            "saw": sorted({name for one in facts for name in one["saw"]}),
            "diverged": any(one["diverged"] for one in facts),
            "seconds": seconds,
        },
    )


def members(entry: Entry) -> list[Entry]:
    """An ordinary agent is its own only member."""
    return [
        Entry({name.partition("/")[2]: a for name, a in entry.arrays.items() if name.startswith(f"{number}/")}, facts)
        for number, facts in enumerate(entry.facts.get(MEMBERS, ()))
    ] or [entry]


class Ensemble:
    """d3rlpy agents that act as one."""

    def __init__(self, agents: Sequence[Any]) -> None:
        self.agents = list(agents)

    def predict(self, observations: np.ndarray) -> np.ndarray:
        """An action for each row, as d3rlpy's `predict` gives."""
        return agreed([agent.predict(observations) for agent in self.agents])


def agreed(actions: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of continuous actions. Discrete ones are put to a vote, and the lowest wins a tie."""
    each = np.array(actions)
    return each.mean(0) if each.dtype.kind == "f" else np.eye(each.max() + 1)[each].sum(0).argmax(-1)
