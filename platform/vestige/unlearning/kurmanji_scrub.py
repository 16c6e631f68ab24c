"""SCRUB (Kurmanji et al. 2023): a student leaves its teacher on the forgotten states, and follows it on the others."""

import math
from typing import Any

import torch
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.agents.d3rlpy.algos import Algo, is_discrete, optimisers
from vestige.unlearning.request import Request, Steps, changed, has_actor, latent_for, policy_outputs

FEWEST_ROUNDS = 2
# Ascent has no gradient past this divergence. Unbounded, it saturates a policy's tanh, and no later pass undoes that.
LARGEST_DIVERGENCE = 0.25


def alternating(request: Request, forgetting_steps: int, strength: float, anchor: float) -> Steps:
    """Passes that maximise the divergence alternate with passes that minimise it, and the last ones only minimise."""
    agent, teacher = request.agent, request.original()
    retained, forgotten = request.transitions(request.retained), request.transitions(request.forgotten)

    def maximise(steps: int) -> Steps:
        """On forgotten states alone, with no other loss, and only on the weights that the other pass pulls back."""
        optimiser = optimisers(agent)["actor_optim" if has_actor(agent) else "optim"].optim
        for _ in range(steps):
            optimiser.zero_grad()
            divergence = _divergence(agent, teacher, forgotten.pairs(request.rng)[0])
            (-strength * divergence.clamp(max=LARGEST_DIVERGENCE)).backward()
            optimiser.step()
            agent.set_grad_step(agent.grad_step + 1)
            yield

    def following(loss: torch.Tensor, kept: TorchMiniBatch) -> torch.Tensor:
        return loss + anchor * _divergence(agent, teacher, kept.observations)

    epochs = (math.ceil(len(data) / agent.batch_size) for data in (forgotten, retained))
    for up, down in passes(request.steps, forgetting_steps, *epochs):
        yield from maximise(up)
        with changed(agent, "actor", following):
            yield from request.train(retained, down)
        request.end_phase()


def passes(steps: int, alternating_steps: int, forgotten: int, retained: int) -> list[tuple[int, int]]:
    """The steps that maximise and that minimise in each round, from the steps in an epoch of each set.

    In the paper a pass is an epoch. These keep that proportion, and are stretched or cut to fit the budget.
    """
    rounds = min(max(FEWEST_ROUNDS, alternating_steps // (forgotten + retained)), alternating_steps // 2)
    length = alternating_steps // max(rounds, 1)
    up = min(max(1, round(length * forgotten / (forgotten + retained))), length - 1)
    return [(up, length - up)] * rounds + [(0, steps - rounds * length)]


def _divergence(student: Algo, teacher: Algo, states: Any) -> torch.Tensor:
    """KL from the teacher. For continuous actions it is the squared distance: the KL of Gaussians of equal spread."""
    latent = latent_for(student, states)
    with torch.no_grad():
        taught = policy_outputs(teacher, states, latent)
    own = policy_outputs(student, states, latent)
    if is_discrete(student):
        return (torch.xlogy(taught, taught) - taught * own.clamp(min=1e-30).log()).sum(1).mean()
    return (own - taught).square().mean()
