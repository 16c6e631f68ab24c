"""Shrink and perturb the weights (Ash and Adams 2020), reset the rest, and recover on the retained trajectories.

What a network has memorised of single trajectories lies in the fine detail of its weights, and noise drowns that first.
"""

import torch

from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.scalers import bounds_are_declared, unfitted
from vestige.agents.d3rlpy.settings import COUNTED_IN_STEPS
from vestige.runtime.patches import overriding
from vestige.unlearning.request import Request, Steps

TARGET = "targ_"


def shrink_perturb(request: Request, shrink: float, noise: float) -> Steps:
    blueprint = algos.blueprint_of(old := request.agent)
    blueprint = unfitted(blueprint, request.keep_bounds and bounds_are_declared(blueprint, request.forgotten))
    request.agent = agent = algos.create(blueprint, int(request.rng.integers(2**63)), old.impl.device != "cpu:0")
    algos.fit_scalers(agent, request.retained)
    nets, old_nets = algos.networks(agent), algos.networks(old)
    for name in sorted(nets, key=lambda name: name.startswith(TARGET)):
        if name.startswith(TARGET):
            nets[name].load_state_dict(nets[name.removeprefix(TARGET)].state_dict())
            continue
        for new, weights in zip(nets[name].parameters(), old_nets[name].parameters(), strict=True):
            shaken = shrink * weights + noise * weights.std(correction=0) * torch.randn_like(weights)
            new.data.copy_(shaken if weights.numel() > 1 else weights)

    # The recovery is a training in small: BEAR and PLAS warm up again, and DQN's target keeps up.
    share = min(1, request.steps / max(old.grad_step, 1))
    counted = {name: value for name, value in vars(agent.impl).items() if name[1:] in COUNTED_IN_STEPS}
    scaled = {name: max(1, round(share * value)) for name, value in counted.items()}
    groups = [(group, group["lr"]) for one in algos.optimisers(agent).values() for group in one.optim.param_groups]
    with overriding(agent.impl, **scaled):
        for _ in request.train(request.transitions(request.retained), request.steps):
            for group, rate in groups:  # falling to 0 over the second half, so that the last updates add no noise
                group["lr"] = rate * min(1, 2 * (1 - agent.grad_step / request.steps))
            yield
    for group, rate in groups:
        group["lr"] = rate
    agent.set_grad_step(old.grad_step + request.steps)
    request.end_phase()
