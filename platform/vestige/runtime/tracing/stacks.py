"""The same call of several agents as one call, so that a GPU has enough to do."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vestige.runtime.tracing.graph import Call, View, each_time, leaves, mapped
from vestige.runtime.tracing.memory import Memory


def stack_weights(networks: Sequence[torch.nn.Module]) -> None:
    """Each weight of these like networks becomes a row of one tensor."""
    for weights in zip(*(network.parameters() for network in networks), strict=True):
        for weight, row in zip(weights, torch.stack([weight.detach() for weight in weights]), strict=True):
            weight.data = row


def stack_of(rows: Sequence[Tensor]) -> Tensor:
    """Of rows of one tensor, without a copy."""
    first, distance = rows[0], rows[min(1, len(rows) - 1)].storage_offset() - rows[0].storage_offset()
    return first.as_strided((len(rows), *first.shape), (distance, *first.stride()), first.storage_offset())


def as_one(calls: Sequence[Call], memory: Memory) -> Callable[[], None] | None:
    """There is none for what each agent does alone, such as a draw or a read of its own data.

    A function that was given to `each_time` may have a `together`, which takes each agent's function and arguments.
    """
    first = calls[0]
    if together := getattr(first.function, "together", None):
        args = zip(*mapped([call.args for call in calls], View, memory.tensor), strict=True)
        changed = [memory.tensor(view) for call in calls for view in call.changed]
        return partial(each_time, together, [call.function for call in calls], *args, changing=changed)
    if not first.is_operator or first.is_random or not first.inputs or not _has_batching_rule(first.function):
        return None
    if len({view.buffer.device for view in first.inputs}) > 1:  # a GPU takes one number from the CPU, but no stack
        return None
    views = zip(*([*call.inputs, *call.results] for call in calls), strict=True)
    rows = [[*map(memory.tensor, same)] for same in views]
    if any(row.untyped_storage() is not same[0].untyped_storage() for same in rows for row in same):
        return None

    def of_one_agent(*tensors: Tensor) -> None:
        given = iter(tensors)
        args, kwargs = mapped([first.args, first.kwargs], View, lambda _: next(given))
        for result, value in zip(given, leaves(first.function(*args, **kwargs), Tensor), strict=False):
            result.copy_(value)

    return lambda: torch.vmap(of_one_agent, out_dims=None)(*map(stack_of, rows))


def _has_batching_rule(operator: Any) -> bool:
    keys = "FuncTorchBatched", "FuncTorchBatchedDecomposition"
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key) for key in keys)


def drawing_from(generator: torch.Generator, run: Callable[[], object]) -> None:
    """Few of PyTorch's operators take a generator, so the device's own is given this one's state for a while."""
    default = default_generator(generator.device).set_state(generator.get_state())
    run()
    generator.set_state(default.get_state())


def default_generator(device: torch.device) -> torch.Generator:
    on_gpu = device.type == "cuda"
    return torch.cuda.default_generators[torch.cuda.current_device()] if on_gpu else torch.default_generator
