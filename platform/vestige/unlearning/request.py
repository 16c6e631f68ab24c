"""What a method is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vestige.agents.d3rlpy.algos import Algo
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.records.trajectories import Trajectory
from vestige.training.d3rlpy.updates import updates

Steps = Iterator[None]


@dataclass(eq=False)
class Request:
    agent: Algo  # a copy of the original, to be changed in place or replaced
    original: Callable[[], Algo]  # makes another copy
    retained: Sequence[Trajectory]
    forgotten: Sequence[Trajectory]
    steps: int
    rng: np.random.Generator
    keep_bounds: bool = True  # whether a new agent may take over an action scaler that looks declared

    def transitions(self, trajectories: Sequence[Trajectory]) -> Transitions:
        return Transitions(self.agent, trajectories)

    def train(self, data: Transitions, steps: int) -> Steps:
        return updates(self.agent, data, steps, self.rng)

    def end_phase(self) -> None:
        """The DQN family syncs its target at long intervals, which a short phase may miss."""
        if hasattr(self.agent.impl, "update_target"):
            self.agent.impl.update_target()
