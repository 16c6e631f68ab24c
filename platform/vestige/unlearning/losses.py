"""Change one of d3rlpy's losses for a while. Each is still called once a step, since some step optimisers too."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal

import torch
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.agents.d3rlpy.algos import Algo
from vestige.runtime.patches import overriding

Change = Callable[[torch.Tensor, TorchMiniBatch], torch.Tensor]


def has_actor(agent: Algo) -> bool:
    return hasattr(agent.impl, "compute_actor_loss")


def changed(agent: Algo, part: Literal["actor", "critic"], change: Change) -> AbstractContextManager[Any]:
    """The DQN family has one loss, which stands for both parts."""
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
