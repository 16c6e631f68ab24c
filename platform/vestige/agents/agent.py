"""The one interface through which every probe questions every agent."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.advantages import Estimator
from vestige.records.observations import rows_in

Arrays = dict[str, np.ndarray]


class Agent(ABC):
    """It `provides` some of these, and each adds to its answers an array with a row for each observation.

    action   `actions`
    policy   `probabilities`, and perhaps the `logits` behind them. If continuous, the means and then the log spreads
    value    `values`
    q        `q_values`, one for each discrete action. `taken` adds `q_taken`, for continuous actions too
    """

    provides: Collection[str] = ("action",)
    action_space: Any = None  # as the agent numbers or scales its actions
    estimator = Estimator()
    episodes_at_once = 128  # in Gymnasium. The number decides which random draw goes to which episode
    shares_answers = False  # equal observations may be asked about once, which no agent with a memory allows
    preprocess: Any = None  # its own fitted transformer, for a log that is a raw table

    def as_fed(self, records: Any) -> Any:
        return self.preprocess(records) if self.preprocess else records

    def initial_state(self, episodes: int) -> Any:
        """A batch with a row for each episode. An agent with a memory also answers with its next `state`."""
        return None

    @abstractmethod
    def answer(self, observations: Any, state: Any = None) -> Arrays: ...

    def observe(self, state: Any, actions: np.ndarray, rewards: np.ndarray) -> Any:
        """Its memory once these actions of the task have been taken."""
        return state

    def taken(self, answers: Arrays, actions: np.ndarray) -> Arrays:
        """Its answers, with what it has to say about these actions of the task."""
        return answers

    def on_log(self, trajectories: Any, seen: np.ndarray) -> Arrays | None:
        """Its answers at every logged step, if it cannot be asked about one step after another."""
        return None

    def parameters(self) -> dict[str, Any]:
        """Its network's, by name, if gradients can be taken."""
        return {}

    def released(self, values: np.ndarray) -> np.ndarray:
        """The critic's values as an attacker gets them."""
        return values

    def choose(self, answers: Arrays, rng: np.random.Generator, greedy: bool) -> Arrays:
        """Draw `actions` from the policy, with their `log_probs`."""
        if "actions" in answers:
            return {}
        outputs = answers["probabilities"]
        if not isinstance(space := self.action_space, spaces.Box):
            logs = np.log(outputs, out=np.full_like(outputs, -np.inf), where=outputs > 0)
            drawn = logs + (not greedy) * rng.gumbel(size=logs.shape)
            actions = np.column_stack([drawn[:, part].argmax(1) for part in choices_in(space)])
            return {"actions": actions.reshape(-1, *space.shape), "log_probs": of_choices(logs, actions, space).sum(1)}
        means, logs = np.split(outputs, 2, axis=1)
        draws = (not greedy) * rng.standard_normal(means.shape, np.float32)
        return {"actions": means + np.exp(logs) * draws, "log_probs": -(draws**2 / 2 + logs).sum(1)}

    def for_task(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def finish(self, steps: Arrays) -> Arrays:
        """Add what is cheaper to work out for whole episodes than at each step."""
        return steps


def choices_in(space: Any) -> list[slice]:
    """Where the probabilities of each discrete choice stand in a row. MultiDiscrete actions make several choices."""
    ends = np.cumsum(space.nvec if isinstance(space, spaces.MultiDiscrete) else [space.n]).tolist()
    return [*map(slice, [0, *ends], ends)]


def of_choices(rows: np.ndarray, actions: np.ndarray, space: Any) -> np.ndarray:
    """(steps, choices): each row's entries for the actions that were taken."""
    places = actions.reshape(len(rows), -1).astype(int) + [part.start for part in choices_in(space)]
    return np.take_along_axis(rows, places, 1)


class RandomAgent(Agent):
    """The yardstick for whether an agent has learned, and a look at each record without that agent."""

    def __init__(self, action_space: spaces.Space, seed: int) -> None:
        self.action_space, self._rng = action_space, np.random.default_rng(seed)

    def answer(self, observations: Any, state: Any = None) -> Arrays:
        space, count = self.action_space, rows_in(observations)
        if isinstance(space, spaces.Discrete):
            return {"actions": self._rng.integers(int(space.n), size=count)}
        if isinstance(space, spaces.MultiDiscrete):
            return {"actions": self._rng.integers(space.nvec, size=(count, *space.shape))}
        low, high = (np.nan_to_num(end, posinf=1, neginf=-1) for end in (space.low, space.high))
        return {"actions": self._rng.uniform(low, high, (count, *space.shape)).astype(np.float32)}
