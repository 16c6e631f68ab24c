"""Wide linear layers by oneDNN, which PyTorch ships. On AMD's AVX-512 it is twice as fast as PyTorch's default."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

FEWEST_MULTIPLICATIONS = 2**23  # below that, the call costs more than it gains


class LinearByOneDNN(TorchFunctionMode):
    """A context for asking a network. It computes in float32 too."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.nn.functional.linear and len(args) == 3 and _gains(args[0], args[1]):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return function(*args, **kwargs or {})


def _gains(inputs: torch.Tensor, weight: torch.Tensor) -> bool:
    is_plain = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_grad_enabled()
    return is_plain and inputs.numel() * len(weight) >= FEWEST_MULTIPLICATIONS and torch.backends.mkldnn.is_available()
