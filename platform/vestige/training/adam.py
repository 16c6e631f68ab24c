"""Adam's step as one kernel. On small networks, the Python around it in torch costs more than the arithmetic."""

from typing import Any

import torch


def fused_step(adam: torch.optim.Adam) -> None:
    """It works on the optimiser's own state, so `adam.step` can carry on from it."""
    (group,) = adam.param_groups
    parameters = group["params"]
    if len(adam.state) < len(parameters) or group["amsgrad"] or parameters[0].is_cuda:
        adam.step()  # the first step creates the state
        return
    states = [adam.state[one] for one in parameters]
    means, squares, counts = ([state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step"))
    settings: dict[str, Any] = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    settings["beta1"], settings["beta2"] = group["betas"]
    with torch.no_grad():
        torch._foreach_add_(counts, 1)
        torch._fused_adam_(parameters, [one.grad for one in parameters], means, squares, [], counts, **settings)
