"""A step as a list of calls on views of buffers, and how it is recorded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


@dataclass(eq=False)
class Buffer:
    size: int
    dtype: torch.dtype
    device: torch.device
    memory: Tensor | None = None  # if it outlives a step, as weights and data do


@dataclass(frozen=True)
class View:
    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0


@dataclass(eq=False)
class Call:
    function: Any  # one of PyTorch's operators, or what was given to `each_time`
    args: Sequence[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)
    results: Sequence[View] = ()  # each in a new buffer
    changed: Sequence[View] = ()  # in place

    def __post_init__(self) -> None:
        self.inputs: list[View] = [*leaves([self.args, self.kwargs], View)]

    @property
    def is_operator(self) -> bool:
        return isinstance(self.function, torch._ops.OpOverload)

    @property
    def is_random(self) -> bool:
        return self.is_operator and torch.Tag.nondeterministic_seeded in self.function.tags

    @property
    def is_pure(self) -> bool:
        return self.is_operator and not self.changed and not self.is_random

    def with_views(self, change: Callable[[View], View]) -> "Call":
        return Call(self.function, *mapped([self.args, self.kwargs, self.results, self.changed], View, change))


@dataclass
class Graph:
    calls: list[Call]
    outputs: dict[str, View]


def leaves(tree: Any, kind: type) -> Iterator[Any]:
    if isinstance(tree, kind):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch, kind)


def mapped(tree: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Lists become tuples."""
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, list | tuple):
        return tuple(mapped(branch, kind, change) for branch in tree)
    if isinstance(tree, dict):
        return {key: mapped(branch, kind, change) for key, branch in tree.items()}
    return tree


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._buffers = WeakKeyDictionary[Any, Buffer]()

    def view(self, tensor: Tensor, new: bool = False) -> View:
        if (storage := tensor.untyped_storage()) not in self._buffers:
            size = storage.nbytes() // tensor.element_size()
            self._buffers[storage] = Buffer(size, tensor.dtype, tensor.device, None if new else tensor)
        return View(self._buffers[storage], tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is aten.lift_fresh.default:  # `torch.tensor(0.0)`, which the step may go on to add to
            function = aten.clone.default
        if function.is_view or torch.Tag.inplace_view in function.tags:
            return function(*args, **kwargs)
        arguments = function._schema.arguments
        given = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
        written = [given[argument.name] for argument in arguments if argument.is_write]
        views, named, changed = mapped([args, kwargs, [*leaves(written, Tensor)]], Tensor, self.view)
        lasting = any(view.buffer.memory is not None for view in changed)
        result = written[0] if lasting else function(*args, **kwargs)
        new = [tensor for tensor in leaves(result, Tensor) if tensor.untyped_storage() not in self._buffers]
        if new or changed:
            self.calls.append(Call(function, views, named, [self.view(tensor, new=True) for tensor in new], changed))
        return result


_recorder = ContextVar[_Recorder | None]("recorder", default=None)


def record(step: Callable[[], Mapping[str, Tensor] | None]) -> Graph:
    """It changes no weight, and uses up no random number."""
    token = _recorder.set(recorder := _Recorder())
    try:
        with torch.random.fork_rng(devices=[]), recorder:
            outputs = step() or {}
    finally:
        _recorder.reset(token)
    return Graph(recorder.calls, {name: recorder.view(tensor) for name, tensor in outputs.items()})


def each_time(function: Callable[..., object], *args: Any, changing: Sequence[Tensor] = ()) -> None:
    """Call it now or, while a step is recorded, at this point of every replay."""
    if recorder := _recorder.get():
        views, changed = mapped([args, changing], Tensor, recorder.view)
        recorder.calls.append(Call(function, views, changed=changed))
    else:
        function(*args)
