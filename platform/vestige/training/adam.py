"""Adam's step as one kernel. On small networks, the Python around it in torch costs more than the arithmetic."""

from typing import Any

import numpy as np
import torch
from numba import njit

NEGLIGIBLE = np.float32(1e-30)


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


def vector_step(adam: torch.optim.Adam, gradient: np.ndarray) -> None:
    """For an optimiser of one vector on the CPU, without weight decay, whose state exists."""
    ((group,), ((vector, state),)) = adam.param_groups, adam.state.items()
    arrays = vector.detach().numpy(), state["exp_avg"].numpy(), state["exp_avg_sq"].numpy(), state["step"].numpy()
    _step(*arrays, gradient, group["lr"], group["betas"][0], group["betas"][1], group["eps"])


@njit(cache=True, error_model="numpy")
def _step(
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    count: np.ndarray,
    gradient: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    count[()] += 1
    first, second, size = np.float32(1 - beta1), np.float32(1 - beta2), np.float32(rate / (1 - beta1 ** count[()]))
    unbiased, floor = np.float32((1 - beta2 ** count[()]) ** -0.5), np.float32(eps)
    for place in range(len(weights)):
        mean = means[place] + first * (gradient[place] - means[place])
        square = squares[place] + second * (gradient[place] * gradient[place] - squares[place])
        # The mean of an unused weight would decay into the denormal numbers, on which some processors are slow.
        means[place], squares[place] = mean if abs(mean) > NEGLIGIBLE else np.float32(0), square
        weights[place] -= size * mean / (np.sqrt(square) * unbiased + floor)
