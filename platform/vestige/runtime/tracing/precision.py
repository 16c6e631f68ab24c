"""Mixed precision: the products between the hidden layers of ReLU networks run in bfloat16, where the CPU has it.

They are nearly all of the arithmetic, and take a third of the time so. Weights, optimisers, losses and each network's
first and last layer stay in float32: bfloat16 would round an observation, or a value of 300, to three digits.
"""

from collections import defaultdict
from dataclasses import replace
from math import prod

import torch

from vestige.runtime.tracing.graph import Buffer, Call, Graph, View, aten, mapped

PRODUCTS = aten.mm.default, aten.addmm.default
RELU, RELU_BACKWARD = aten.relu.default, aten.threshold_backward.default
# Below these the conversions cost more than they gain.
FEWEST_MULTIPLICATIONS, SHORTEST_SIDE = 2**20, 32


def has_bfloat16() -> bool:
    """In hardware. Elsewhere PyTorch emulates it, more slowly than float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def in_mixed_precision(graph: Graph) -> Graph:
    """Each conversion is made wherever it may be needed. `simplify` drops those that are repeated or unused."""
    makers = {view.buffer: call.function for call in graph.calls for view in call.results}
    readers = defaultdict(set)
    for call in graph.calls:
        for view in call.inputs:
            readers[view.buffer].add(call.function)
    halves: dict[Buffer, Buffer] = {}  # of the results that were computed in bfloat16
    calls: list[Call] = []

    def is_hidden_product(call: Call) -> bool:
        if call.function not in PRODUCTS or call.results[0].buffer.device.type != "cpu":
            return False
        left, right = call.args[-2:]
        sides = (*left.shape, right.shape[1])
        return (
            prod(sides) >= FEWEST_MULTIPLICATIONS
            and min(sides) >= SHORTEST_SIDE
            and makers.get(left.buffer) in (RELU, RELU_BACKWARD)
            and (right.buffer.memory is not None or makers.get(right.buffer) in (RELU, RELU_BACKWARD))
            and (makers[left.buffer] is RELU_BACKWARD or readers[call.results[0].buffer] == {RELU})
        )

    def halved(view: View) -> View:
        if view.buffer in halves:
            return replace(view, buffer=halves[view.buffer])
        span = 1 + sum((length - 1) * stride for length, stride in zip(view.shape, view.strides, strict=True))
        half = Buffer(span, torch.bfloat16, view.buffer.device)
        calls.append(_conversion(View(view.buffer, (span,), (1,), view.offset), half))
        return replace(view, buffer=half, offset=0)

    for call in graph.calls:
        if is_hidden_product(call) or (call.function in (RELU, RELU_BACKWARD) and call.args[0].buffer in halves):
            (result,), args = call.results, mapped(call.args, View, halved)
            half = halves[result.buffer] = replace(result.buffer, dtype=torch.bfloat16)
            calls.append(Call(call.function, args, call.kwargs, [replace(result, buffer=half)]))
            calls.append(_conversion(View(half, (half.size,), (1,)), result.buffer))
        else:
            calls.append(call)
            for view in call.changed:
                halves.pop(view.buffer, None)
    return Graph(calls, graph.outputs)


def _conversion(source: View, target: Buffer) -> Call:
    return Call(aten._to_copy.default, [source], {"dtype": target.dtype}, [View(target, source.shape, (1,))])
