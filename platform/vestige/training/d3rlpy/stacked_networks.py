"""The same network or optimiser of several agents as one, with a first axis for the agents.

The agents' own weights and moments become views of the stacked tensors, so each is up to date after every step.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    if len(tensors) == 1:
        return tensors[0].detach()[None]
    whole = torch.stack([one.detach() for one in tensors])
    for one, row in zip(tensors, whole, strict=True):
        one.data = row
    return whole


class StackedMLP:
    """Linear layers with ReLU between them. `backward` uses what the latest call kept."""

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        layers = ([layer for layer in network.modules() if isinstance(layer, nn.Linear)] for network in networks)
        # For each weight and each bias in turn, every agent's.
        self.parameters = [
            *zip(*([p for layer in own for p in (layer.weight, layer.bias)] for own in layers), strict=True)
        ]
        self.tensors, self._products = [*map(stacked, self.parameters)], dict[tuple[str, int], Tensor]()
        self._layers = [
            (weight, bias[:, None]) for weight, bias in zip(self.tensors[::2], self.tensors[1::2], strict=True)
        ]

    def __call__(self, x: Tensor) -> Tensor:
        self._inputs: list[Tensor] = []
        for number, (weight, bias) in enumerate(self._layers):
            self._inputs.append(x.relu_() if number else x)
            x = self._product(("output", number), x, weight.mT).add_(bias)
        return x.clone()

    def backward(self, grad: Tensor) -> list[Tensor]:
        """From the gradient in the output, that of each of `tensors`."""
        grads: list[Tensor] = []
        for number in reversed(range(len(self._layers))):
            grads[:0] = self._product(("weight", number), grad.mT, self._inputs[number]), grad.sum(1)
            grad = self._through(number, grad) if number else grad
        return grads

    def input_grad(self, grad: Tensor) -> Tensor:
        for number in reversed(range(1, len(self._layers))):
            grad = self._through(number, grad)
        return torch.bmm(grad, self._layers[0][0])

    def _through(self, number: int, grad: Tensor) -> Tensor:
        grad = self._product(("input", number), grad, self._layers[number][0])
        return torch.ops.aten.threshold_backward.grad_input(grad, self._inputs[number], 0, grad_input=grad)

    def _product(self, name: tuple[str, int], left: Tensor, right: Tensor) -> Tensor:
        """Into the memory of the last one with this name, since new memory costs a page fault for every 4 kB."""
        multiply: Any = torch.mul if left.shape[2] == 1 else torch.bmm
        self._products[name] = multiply(left, right, out=self._products.get(name))
        return self._products[name]


class StackedAdam:
    """The optimisers must have equal settings, and have taken equally many steps."""

    def __init__(self, adams: Sequence[Any], parameters: Sequence[Sequence[Tensor]], tensors: Sequence[Tensor]) -> None:
        """Each of `tensors` is the stack of one of `parameters`."""
        states = [[_state(adam, own) for adam, own in zip(adams, every, strict=True)] for every in parameters]
        self._moments = [[stacked([one[name] for one in every]) for every in states] for name in MOMENTS]
        self._counts = [one["step"].numpy() for every in states for one in every]
        self._count = torch.zeros((), device=tensors[0].device)  # the kernel reads it there
        self._tensors, self._adam = [*tensors], adams[0]

    def step(self, grads: list[Tensor]) -> None:
        (group,) = self._adam.param_groups
        settings = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        settings["beta1"], settings["beta2"] = group["betas"]
        for count in self._counts:
            count += 1
        counts = [self._count.fill_(float(self._counts[0]))] * len(grads)
        torch._fused_adam_(self._tensors, grads, self._moments[0], self._moments[1], [], counts, **settings)


MOMENTS = "exp_avg", "exp_avg_sq"


def _state(adam: Any, parameter: Tensor) -> Mapping[str, Tensor]:
    if not adam.state[parameter]:
        adam.state[parameter] = {"step": torch.zeros(()), **{name: torch.zeros_like(parameter) for name in MOMENTS}}
    return adam.state[parameter]
