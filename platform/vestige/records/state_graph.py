"""Every state that an agent can reach on a map, so that all agents can be asked about the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from minigrid.core.actions import Actions
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from vestige.records.simulator import STEPS, Simulator
from vestige.records.starts import Start

WON, LOST = -1, -2  # in place of a successor. As indices they are two further rows after the states


@dataclass(frozen=True, eq=False)
class StateGraph:
    """State 0 is the start."""

    views: np.ndarray  # (states, 7, 7, 3)
    successors: np.ndarray  # (states, actions)

    @cached_property
    def best_actions(self) -> np.ndarray:
        """(states, actions) of bool: the steps of all shortest paths from the start to the goal."""
        states, actions = self.successors.shape
        ends = np.repeat(np.arange(states), actions), self.successors.ravel() % (states + 2)
        edges = csr_array((np.ones(states * actions), ends), shape=(states + 2, states + 2))
        from_start = shortest_path(edges, unweighted=True, indices=0)
        to_goal = shortest_path(edges.T, unweighted=True, indices=states + 1)
        return from_start[:states, None] + 1 + to_goal[self.successors] == to_goal[0]


def explore(record: Start, actions: np.ndarray, useful: Sequence[int]) -> StateGraph:
    """Search breadth first, stepping a whole frontier at once.

    An action that is not `useful` counts as doing nothing. That is exact except for dropping a key, which would
    multiply the states by the number of cells.
    """
    actions = np.where(np.isin(actions, useful), actions, Actions.done)
    simulator = Simulator([record], 1, step_limit=2**62)
    views, successors = [simulator.reset(np.zeros(1, int), np.zeros(1, int))], []
    numbers = {_states(simulator)[0]: 0}
    while len(simulator.agents):
        tried = np.tile(actions, len(simulator.agents))
        simulator.keep(np.arange(len(tried)) // len(actions))
        reached, rewards, terminated, _ = simulator.step(np.arange(len(tried)), tried)
        fresh = []
        for slot, state in enumerate(_states(simulator)):
            if terminated[slot]:
                successors.append(WON if rewards[slot] else LOST)
                continue
            if state not in numbers:
                numbers[state] = len(numbers)
                fresh.append(slot)
            successors.append(numbers[state])
        views.append(reached[fresh])
        simulator.keep(np.array(fresh, int))
    return StateGraph(np.concatenate(views), np.reshape(successors, (-1, len(actions))))


def _states(simulator: Simulator) -> list[bytes]:
    pairs = zip(simulator.agents[:, :STEPS], simulator.grids, strict=True)
    return [agent.tobytes() + grid.tobytes() for agent, grid in pairs]
