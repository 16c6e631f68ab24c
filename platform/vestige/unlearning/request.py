"""What a method is given, and how it changes one of d3rlpy's losses for a while."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.agents.d3rlpy.algos import Algo
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.records.trajectories import Trajectory
from vestige.runtime.patches import overriding
from vestige.training.d3rlpy.updates import updates

Steps = Iterator[None]
Change = Callable[[torch.Tensor, TorchMiniBatch], torch.Tensor]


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


def has_actor(agent: Algo) -> bool:
    return hasattr(agent.impl, "compute_actor_loss")


def changed(agent: Algo, part: Literal["actor", "critic"], change: Change) -> AbstractContextManager[Any]:
    """Each loss is still called once a step, since some step optimisers too. The DQN family has one for both parts."""
    name = f"{part}_loss" if has_actor(agent) else "loss"
    native = getattr(agent.impl, f"compute_{name}")

    def compute(batch: TorchMiniBatch, *others: Any) -> Any:
        losses = native(batch, *others)
        if isinstance(losses, torch.Tensor):
            return change(losses, batch)
        if isinstance(losses, dict):  # as discrete SAC's actor gives them
            return losses | {"loss": change(losses["loss"], batch)}
        return replace(losses, **{name: change(getattr(losses, name), batch)})

    return overriding(agent.impl, **{f"compute_{name}": compute})
