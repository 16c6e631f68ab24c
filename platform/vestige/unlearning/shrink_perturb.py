"""Shrink and perturb the weights (Ash and Adams 2020), reset the rest, and recover on the retained trajectories.

What a network has memorised of single trajectories lies in the fine detail of its weights, and noise drowns that first.
"""

import torch

from vestige.agents.d3rlpy import algos
from vestige.unlearning.request import Request, Steps


def shrink_perturb(request: Request, shrink: float, noise: float) -> Steps:
    old_nets = algos.networks(old := request.start_afresh())
    for name, net in algos.networks(request.agent).items():
        if not name.startswith(algos.TARGET):
            take_shaken(net, old_nets[name], shrink, noise)
    algos.sync_targets(request.agent)
    yield from request.recover(old, request.steps)


def take_shaken(net: torch.nn.Module, source: torch.nn.Module, shrink: float, noise: float) -> None:
    for new, weights in zip(net.parameters(), source.parameters(), strict=True):
        shaken = shrink * weights + noise * weights.std(correction=0) * torch.randn_like(weights)
        new.data.copy_(shaken if weights.numel() > 1 else weights)
