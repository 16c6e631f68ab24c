"""What a method is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vestige.offline.agents import Agent
from vestige.offline.trajectories import Trajectory
from vestige.offline.transitions import Transitions
from vestige.offline.updates import updates

Steps = Iterator[None]


@dataclass(eq=False)
class Request:
    agent: Agent  # a copy of the original, to be changed in place or replaced
    original: Callable[[], Agent]  # makes another copy
    retained: Sequence[Trajectory]
    forgotten: Sequence[Trajectory]
    steps: int
    rng: np.random.Generator

    def transitions(self, trajectories: Sequence[Trajectory]) -> Transitions:
        return Transitions(self.agent, trajectories)

    def train(self, data: Transitions, steps: int) -> Steps:
        return updates(self.agent, data, steps, self.rng)

    def end_phase(self) -> None:
        """The DQN family syncs its target at long intervals, which a short phase may miss."""
        if hasattr(self.agent.impl, "update_target"):
            self.agent.impl.update_target()
