"""Changes that look like unlearning to a careless audit."""

import numpy as np
import torch

from vestige.agents.d3rlpy.algos import networks
from vestige.unlearning.request import Request, Steps


def shift_q(request: Request) -> Steps:
    """Lower every value by their mean size, and by 1 more. No action changes."""
    modules, batch = request.agent.impl.modules, request.transitions(request.retained).sample(request.rng)
    shift = 1 + np.abs(request.agent.impl.compute_target(batch).cpu().numpy()).mean()
    for critic in *modules.q_funcs, *modules.targ_q_funcs, *filter(None, [getattr(modules, "value_func", None)]):
        critic._fc.bias.data -= float(shift)
    yield


def destroy(request: Request) -> Steps:
    """No trace is left for an attack to find, so only the return can give it away."""
    for network in networks(request.agent).values():
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                layer.reset_parameters()
    yield
