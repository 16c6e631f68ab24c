"""A user's own network as the first layer of a `DirectNetwork`. Its gradient comes from autograd."""

import numpy as np
import torch

from vestige.agents.ppo.direct_layers import Grads, Layer


class AutogradLayer(Layer):
    def __init__(self, network: torch.nn.Module, grads: Grads) -> None:
        self._network, self._grads = network, grads
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]

    @torch.enable_grad()
    def forward(self, x: np.ndarray) -> np.ndarray:
        self.x, self._output = x, self._network(torch.tensor(x))
        return self._output.detach().numpy()

    def fill_gradient(self) -> None:
        for weight, grad in zip(self._weights, self._gradients(self._output, self.grad), strict=True):
            self._grads[weight][...] = grad.numpy()

    @torch.enable_grad()
    def squared_norms(self, rows: int) -> np.ndarray:
        each = (self._gradients(self._network(torch.tensor(self.x[[n]])), self.grad[[n]]) for n in range(rows))
        return np.array([sum(grad.square().sum().item() for grad in own) for own in each])

    def _gradients(self, output: torch.Tensor, grad: np.ndarray) -> tuple[torch.Tensor, ...]:
        if not self._weights:
            return ()
        return torch.autograd.grad(output, self._weights, torch.from_numpy(grad), materialize_grads=True)
