"""Turn recorded graphs into a plain list of functions that write into memory which is allocated once."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vestige.runtime.tracing import precision
from vestige.runtime.tracing.graph import Call, Graph, View, aten, each_time, leaves, mapped, record
from vestige.runtime.tracing.memory import Memory
from vestige.runtime.tracing.on_arrays import on_arrays
from vestige.runtime.tracing.simplify import constant_calls, without_repeats, without_unused
from vestige.runtime.tracing.stacks import as_one, drawing_from, stack_of

Step = Callable[[], Mapping[str, Tensor] | None]
Run = Callable[[], object]


class Traced:
    """The step of one agent, or those of a stack of agents, each with a generator of its own on its device."""

    def __init__(self, steps: Sequence[Step], generators: Sequence[torch.Generator] = ()) -> None:
        graphs = [_improved(record(step)) for step in steps]
        constants = [*map(constant_calls, graphs)]
        memory, varying = Memory(graphs, constants), []
        for calls in zip(*(graph.calls for graph in graphs), strict=True):
            if calls[0] in constants[0]:
                for call in calls:
                    _bound(call, memory)()
            else:
                varying.append(calls)
        self._outputs = {
            name: stack_of([memory.tensor(graph.outputs[name]) for graph in graphs]) for name in graphs[0].outputs
        }
        if len(steps) == 1 and not generators:
            self._runs = [_bound(call, memory) for (call,) in varying]
        else:  # recorded in its turn, to be rid of vmap's own cost
            self._runs = Traced([partial(_stacked_step, varying, memory, generators)])._runs

    def __call__(self) -> dict[str, Tensor]:
        """The step's outputs, each with a first axis for the agents. The next call overwrites them."""
        with np.errstate(all="ignore"):  # as PyTorch does. Whether an agent diverged is checked at the end
            for run in self._runs:
                run()
        return self._outputs


def _improved(graph: Graph) -> Graph:
    graph = without_unused(without_repeats(graph))
    return without_unused(without_repeats(precision.in_mixed_precision(graph))) if precision.has_bfloat16() else graph


def _stacked_step(varying: Sequence[Sequence[Call]], memory: Memory, generators: Sequence[torch.Generator]) -> None:
    for calls in varying:
        if together := as_one(calls, memory):
            together()
            continue
        for call, generator in zip(calls, generators, strict=True):
            run = _bound(call, memory)
            written = [memory.tensor(view) for view in (*call.results, *call.changed)]
            each_time(partial(drawing_from, generator, run) if call.is_random else run, changing=written)


def _bound(call: Call, memory: Memory) -> Run:
    function, (args, kwargs, results) = (
        call.function,
        mapped([call.args, call.kwargs, call.results], View, memory.tensor),
    )
    writes_one = call.is_operator and len(results) + len(call.changed) == 1
    if writes_one and not kwargs and (quicker := on_arrays(function, args, (results or args)[0])):
        return quicker
    if not results:
        return partial(function, *args, **kwargs)
    if function in (aten.clone.default, aten._to_copy.default):
        return partial(results[0].copy_, args[0])
    if function in (aten.zeros.default, aten.empty.memory_format):
        return results[0].zero_
    if function is aten.relu.default:  # its own form with `out` makes a copy
        function, args = aten.clamp_min.default, (*args, 0)
    writing, names = _with_out(function)
    if len(names) == len(results):
        return partial(writing, *args, **kwargs, **dict(zip(names, results, strict=True)))

    def copying() -> None:
        for result, value in zip(results, leaves(function(*args, **kwargs), Tensor), strict=True):
            result.copy_(value)

    return copying


@cache
def _with_out(operator: Any) -> tuple[Any, list[str]]:
    """The form of an operator that writes into given tensors, and their names. There are none if it has no such."""
    own = [(argument.name, argument.type) for argument in operator._schema.arguments]
    is_loss = any(name == "reduction" for name, _ in own)  # its form with `out` first resizes that to hold every term
    for name in () if is_loss else operator.overloadpacket.overloads():
        arguments = (other := getattr(operator.overloadpacket, name))._schema.arguments
        outs = [argument.name for argument in arguments if argument.is_out]
        if outs and own == [(argument.name, argument.type) for argument in arguments if not argument.is_out]:
            return other, outs
    return None, []
