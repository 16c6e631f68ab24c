"""One or more d3rlpy agents that act as one, and their entry in the store."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from vestige.agents.agent import Agent, Arrays
from vestige.runtime.store import Entry

MEMBERS = "members"


def join_members(members: Sequence[Entry], seconds: float) -> Entry:
    facts = [member.facts for member in members]
    arrays = {f"{number}/{name}": array for number, one in enumerate(members) for name, array in one.arrays.items()}
    digest = hashlib.sha256("".join(fact["sha256"] for fact in facts).encode()).hexdigest()
    saw, diverged = sorted({name for fact in facts for name in fact["saw"]}), any(fact["diverged"] for fact in facts)
    return Entry(arrays, {MEMBERS: facts, "sha256": digest, "saw": saw, "diverged": diverged, "seconds": seconds})


def members(entry: Entry) -> list[Entry]:
    """An ordinary agent is its own only member."""
    return [
        Entry({name.partition("/")[2]: a for name, a in entry.arrays.items() if name.startswith(f"{number}/")}, facts)
        for number, facts in enumerate(entry.facts.get(MEMBERS, ()))
    ] or [entry]


class Ensemble(Agent):
    """The members' answers are averaged, and their discrete actions are put to a vote."""

    episodes_at_once = 32

    def __init__(self, agents: Sequence[Any], actions_only: bool = False) -> None:
        from vestige.agents.d3rlpy import algos  # d3rlpy takes seconds to import

        self.agents, self._answer = list(agents), algos.answer
        if not actions_only and algos.has_critic(agents[0]):
            self.provides = ["action", "value"] + ["q"] * algos.is_discrete(agents[0])

    def answer(self, observations: Any, state: np.ndarray | None = None) -> Arrays:
        each = [self._answer(agent, observations, self.provides) for agent in self.agents]
        return {name: agreed([one[name] for one in each]) for name in each[0]}

    def predict(self, observations: np.ndarray) -> np.ndarray:
        """An action for each row, as d3rlpy's `predict` gives."""
        return agreed([agent.predict(observations) for agent in self.agents])


def agreed(actions: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of continuous actions. Discrete ones are put to a vote, and the lowest wins a tie."""
    each = np.array(actions)
    return each.mean(0) if each.dtype.kind == "f" else np.eye(each.max() + 1)[each].sum(0).argmax(-1)
