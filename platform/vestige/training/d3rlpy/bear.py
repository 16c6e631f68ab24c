"""Make BEAR's constraint take effect.

d3rlpy 2.8.0 steps the Lagrange weight α by back-propagating the negated MMD loss, into the policy's gradients too.
That cancels the MMD term of the actor's loss, so after the warm-up nothing holds the policy near the data.
It also gives α the actor's learning rate.
"""

from contextlib import AbstractContextManager
from typing import Any

import torch

from vestige.agents.d3rlpy.algos import Algo
from vestige.runtime.patches import overriding


def constrained(agent: Algo) -> AbstractContextManager[Any]:
    modules = agent.impl.modules
    (log_alpha,) = modules.log_alpha.parameters()

    def update_alpha(mmd_loss: torch.Tensor) -> None:
        log_alpha.grad = -mmd_loss.detach().reshape_as(log_alpha)  # the loss is exp(log α)·x, its own derivative
        modules.alpha_optim.optim.param_groups[0]["lr"] = agent.config.alpha_learning_rate
        modules.alpha_optim.step()
        log_alpha.data.clamp_(-5, 10)

    return overriding(agent.impl, update_alpha=update_alpha)
