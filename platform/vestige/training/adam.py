"""Adam's step as one kernel. On small networks, the Python around it in torch costs more than the arithmetic."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from vestige.runtime.tracing import each_time

NEGLIGIBLE = np.float32(1e-30)
ADAMS = torch.optim.Adam, torch.optim.AdamW


def optimiser_step(optimiser: torch.optim.Optimizer, step: Callable[[], object] | None = None) -> None:
    """Its step, in a form that can be traced. `step` stands in for it if there is more to do, such as to clip."""
    groups = optimiser.param_groups
    weights = [weight for group in groups for weight in group["params"] if weight.grad is not None]
    grads = [weight.grad.contiguous() for weight in weights]
    if not weights:
        return
    is_plain = type(optimiser) in ADAMS and len(groups) == 1 and not (step or groups[0]["amsgrad"])
    if is_plain and all(map(Tensor.is_contiguous, weights)):
        each_time(_FusedAdam(optimiser, weights), grads, changing=[*weights, *grads])
    else:
        each_time(partial(_with_grads, weights, step or optimiser.step), grads, changing=[*weights, *grads])


def _with_grads(weights: Sequence[Tensor], step: Callable[[], object], grads: Sequence[Tensor]) -> None:
    for weight, grad in zip(weights, grads, strict=True):
        weight.grad = grad
    step()
    for weight in weights:
        weight.grad = None


class _FusedAdam:
    """It works on the optimiser's own state, and is given the same tensors at each replay."""

    def __init__(self, adam: Any, weights: Sequence[Tensor]) -> None:
        self._adam, self._weights, self._arrays = adam, weights, list[Any]()

    def __call__(self, grads: Sequence[Tensor]) -> None:
        if not self._weights[0].is_cpu:
            self.together([self], [grads])
            return
        self._arrays = self._arrays or [
            [tensor.detach().view(-1).numpy() for tensor in (weight, state["exp_avg"], state["exp_avg_sq"], grad)]
            + [state["step"].numpy()]
            for weight, state, grad in zip(self._weights, self._states, grads, strict=True)
        ]
        (group,) = self._adam.param_groups
        rate, (beta1, beta2), eps, decay = group["lr"], group["betas"], group["eps"], group["weight_decay"]
        for weights, means, squares, gradient, count in self._arrays:
            if decay and type(self._adam) is torch.optim.AdamW:
                weights *= 1 - rate * decay
            elif decay:
                gradient += decay * weights
            _step(weights, means, squares, count, gradient, rate, beta1, beta2, eps)

    @staticmethod
    def together(steps: Sequence["_FusedAdam"], grads: Sequence[Sequence[Tensor]]) -> None:
        """The steps of a stack of agents, whose optimisers have the same settings."""
        adam, states = steps[0]._adam, [state for step in steps for state in step._states]
        (group,), weights = adam.param_groups, [weight.detach() for step in steps for weight in step._weights]
        means, squares, counts = ([state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step"))
        torch._foreach_add_(counts, 1)
        counts = [*torch.stack(counts).to(weights[0].device)]  # the kernel reads them there
        settings = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        settings["beta1"], settings["beta2"] = group["betas"]
        kernel = torch._fused_adamw_ if type(adam) is torch.optim.AdamW else torch._fused_adam_
        kernel(weights, [grad for own in grads for grad in own], means, squares, [], counts, **settings)

    @cached_property
    def _states(self) -> list[dict[str, Tensor]]:
        for weight in self._weights:
            if not self._adam.state[weight]:
                moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                self._adam.state[weight] = {"step": torch.zeros(()), **moments}
        return [self._adam.state[weight] for weight in self._weights]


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
