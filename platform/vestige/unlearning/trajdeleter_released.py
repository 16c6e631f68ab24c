"""TrajDeleter (Gong et al.) as its authors' code has it: negated rewards, then targets partly from the original."""

import itertools
from contextlib import nullcontext
from dataclasses import replace

import torch
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.runtime.patches import overriding
from vestige.unlearning.request import Request, Steps, changed, has_actor

BLOCKS = 8  # four rounds: retained trajectories alone, then forgotten ones alone
ORIGINAL_WEIGHT = 0.1


def trajdeleter_released(request: Request, forgetting_steps: int, strength: float) -> Steps:
    agent, retained = request.agent, request.transitions(request.retained)
    negated = request.transitions([replace(episode, rewards=-episode.rewards) for episode in request.forgotten])
    edges = [forgetting_steps * block // BLOCKS for block in range(BLOCKS + 1)]
    for (start, stop), data in zip(itertools.pairwise(edges), itertools.cycle([retained, negated])):
        scaled = data is negated and has_actor(agent)
        with changed(agent, "actor", lambda loss, _: strength * loss) if scaled else nullcontext():
            yield from request.train(data, stop - start)
    request.end_phase()

    own, original = agent.impl.compute_target, request.original().impl.compute_target

    def mixed(batch: TorchMiniBatch) -> torch.Tensor:
        """Up to a factor, the gradient of the code's two critic losses. Two calls would step CQL's α twice."""
        return (own(batch) + ORIGINAL_WEIGHT * original(batch)) / (1 + ORIGINAL_WEIGHT)

    with overriding(agent.impl, compute_target=mixed):
        yield from request.train(retained, request.steps - forgetting_steps)
    request.end_phase()
