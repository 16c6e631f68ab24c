"""SCRUB (Kurmanji et al. 2023): a student leaves its teacher on the forgotten states, and follows it on the others."""

from typing import Any

import torch
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.unlearning.request import Request, Steps, changed, policy_outputs


def scrub(request: Request, forgetting_steps: int, strength: float, anchor: float) -> Steps:
    """The squared distance between two policies' outputs stands in for the paper's KL divergence."""
    agent, teacher = request.agent, request.original()
    retained, forgotten = request.transitions(request.retained), request.transitions(request.forgotten)

    def distance(states: Any) -> torch.Tensor:
        return (policy_outputs(agent, states) - policy_outputs(teacher, states).detach()).square().mean()

    def following(loss: torch.Tensor, kept: TorchMiniBatch) -> torch.Tensor:
        return loss + anchor * distance(kept.observations)

    def leaving(loss: torch.Tensor, kept: TorchMiniBatch) -> torch.Tensor:
        return following(loss, kept) - strength * distance(forgotten.pairs(request.rng)[0])

    for change, steps in (leaving, forgetting_steps), (following, request.steps - forgetting_steps):
        with changed(agent, "actor", change):
            yield from request.train(retained, steps)
        request.end_phase()
