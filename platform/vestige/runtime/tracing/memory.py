"""Give a graph's buffers their memory. Reusing it within a step keeps the step in the processor's cache."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from vestige.runtime.tracing.graph import Buffer, Call, Graph, View


class Memory:
    """For the graphs of several agents, which differ in their weights and data alone. Each agent has a row of it."""

    def __init__(self, graphs: Sequence[Graph], constants: Sequence[Collection[Call]]) -> None:
        self._rows: dict[Buffer, Tensor] = {}
        blocks: dict[int, Tensor] = {}
        for row, (graph, constant) in enumerate(zip(graphs, constants, strict=True)):
            for buffer, number in _block_numbers(graph, constant).items():
                if number not in blocks:
                    blocks[number] = torch.zeros(len(graphs), buffer.size, dtype=buffer.dtype, device=buffer.device)
                self._rows[buffer] = blocks[number][row]

    def tensor(self, view: View) -> Tensor:
        if view.buffer.memory is not None:
            return view.buffer.memory.detach().as_strided(view.shape, view.strides, view.offset)
        row = self._rows[view.buffer]
        return row.as_strided(view.shape, view.strides, row.storage_offset() + view.offset)


def _block_numbers(graph: Graph, constant: Collection[Call]) -> dict[Buffer, int]:
    last_use = {view.buffer: call for call in graph.calls for view in (*call.inputs, *call.results)}
    for view in *graph.outputs.values(), *(view for call in constant for view in call.results):
        last_use.pop(view.buffer, None)
    numbers: dict[Buffer, int] = {}
    free: dict[Any, list[int]] = defaultdict(list)
    for call in graph.calls:
        used = dict.fromkeys(view.buffer for view in (*call.inputs, *call.results))
        ending = [buffer for buffer in used if buffer.memory is None and last_use.get(buffer) is call]
        for result in call.results:
            spare = [] if call in constant else free[_kind(result.buffer)]
            if call not in constant and (source := _overwritable(call, result, ending)):
                ending.remove(source)
                numbers[result.buffer] = numbers[source]
            else:
                numbers[result.buffer] = spare.pop() if spare else len(numbers)
        for buffer in ending:
            free[_kind(buffer)].append(numbers[buffer])
    return numbers


def _overwritable(call: Call, result: View, ending: Sequence[Buffer]) -> Buffer | None:
    """An input that nothing needs later, and that the operator reads just where it writes."""
    if torch.Tag.pointwise not in call.function.tags:
        return None
    for buffer in ending:
        views = {view for view in call.inputs if view.buffer is buffer}
        if _kind(buffer) == _kind(result.buffer) and views == {replace(result, buffer=buffer)}:
            return buffer
    return None


def _kind(buffer: Buffer) -> tuple[Any, ...]:
    return buffer.size, buffer.dtype, buffer.device
