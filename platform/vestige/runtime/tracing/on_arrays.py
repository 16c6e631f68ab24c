"""NumPy's forms of the commonest operators. On small tensors the call takes most of the time, and less in NumPy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vestige.runtime.tracing.graph import aten, leaves

ELEMENTWISE = {
    **dict.fromkeys([aten.add, aten.add_], np.add),
    **dict.fromkeys([aten.sub, aten.sub_], np.subtract),
    **dict.fromkeys([aten.mul, aten.mul_], np.multiply),
    **dict.fromkeys([aten.div, aten.div_], np.divide),
    aten.neg: np.negative,
    aten.exp: np.exp,
}
LARGEST = 4096  # elements, if the operands have to be broadcast, at which NumPy is slow


def on_arrays(operator: Any, args: Sequence[Any], out: Tensor) -> Callable[[], object] | None:
    """For a call with no keyword arguments. There is none unless all its tensors are float32 on the CPU."""
    tensors, name = [*leaves([args, out], Tensor)], operator.overloadpacket
    if not all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors):
        return None
    target = out.numpy()
    if name in ELEMENTWISE and len(args) == ELEMENTWISE[name].nin:
        if out.numel() > LARGEST and any(tensor.stride() != out.stride() for tensor in tensors):
            return None
        arrays = (arg.numpy() if isinstance(arg, Tensor) else np.array(arg, np.float32) for arg in args)
        return partial(ELEMENTWISE[name], *arrays, target)
    if operator is aten.mm.default:
        left, right = (tensor.numpy() for tensor in args)
        return partial(np.matmul, left, right, target) if left.shape[1] > 1 else None
    if operator is aten.sum.dim_IntList and args[0].ndim == 2 and args[1] == (0,):  # a bias's gradient
        return partial(np.dot, np.ones(len(args[0]), np.float32), args[0].numpy(), target.reshape(-1))
    return None
