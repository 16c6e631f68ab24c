"""NegGrad+ (Kurmanji et al. 2023): train on, while the error on the forgotten actions is pushed up."""

import torch

from vestige.agents.d3rlpy.algos import is_discrete
from vestige.unlearning.request import Request, Steps, changed, policy_outputs


def neggrad(request: Request, ascent: float) -> Steps:
    """Only the squared error is negated, which is bounded. The other terms of an actor's loss are not."""
    agent, forgotten = request.agent, request.transitions(request.forgotten)

    def ascending(loss: torch.Tensor, kept: object) -> torch.Tensor:
        states, logged = forgotten.pairs(request.rng)
        if is_discrete(agent):
            logged = torch.nn.functional.one_hot(logged.long().ravel(), agent.action_size)
        return loss - ascent * (policy_outputs(agent, states) - logged).square().mean()

    with changed(agent, "actor", ascending):
        yield from request.train(request.transitions(request.retained), request.steps)
    request.end_phase()
