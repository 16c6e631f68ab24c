"""Take out of a graph the work that changes no result."""

from collections import Counter
from dataclasses import replace
from typing import Any

from vestige.runtime.tracing.graph import Buffer, Call, Graph, View, aten, mapped

READ_ONLY_A_SHAPE = aten.ones_like, aten.zeros_like, aten.new_zeros, aten.empty_like


def without_repeats(graph: Graph) -> Graph:
    """A result that is computed twice, as IQL's target value is, is computed once."""
    overwritten, versions = _overwritten(graph), Counter[Buffer]()
    first: dict[Any, Call] = {}
    same: dict[Buffer, Buffer] = {}

    def earlier(view: View) -> View:
        return replace(view, buffer=same[view.buffer]) if view.buffer in same else view

    calls = []
    for recorded in graph.calls:
        call = recorded.with_views(earlier)
        versions.update(view.buffer for view in call.changed)
        if call.is_pure and not any(view.buffer in overwritten for view in call.results):
            inputs = mapped([call.args, [*call.kwargs.items()]], View, lambda view: (view, versions[view.buffer]))
            twin = first.setdefault((call.function, inputs, *(view.buffer.dtype for view in call.results)), call)
            if twin is not call:
                same |= {own.buffer: kept.buffer for own, kept in zip(call.results, twin.results, strict=True)}
                continue
        calls.append(call)
    return Graph(calls, mapped(graph.outputs, View, earlier))


def without_unused(graph: Graph) -> Graph:
    """Such as the critics' gradients in an actor's step. Every draw stays, so that later ones are the same."""
    needed, calls = {view.buffer for view in graph.outputs.values()}, []
    for call in reversed(graph.calls):
        written = [view.buffer for view in (*call.results, *call.changed)]
        if call.is_random or not call.is_operator or any(own in needed or own.memory is not None for own in written):
            needed.update(view.buffer for view in call.inputs)
            calls.append(call)
    return Graph(calls[::-1], graph.outputs)


def constant_calls(graph: Graph) -> set[Call]:
    """Those that give the same at every step."""
    overwritten, constants, calls = _overwritten(graph), set[Buffer](), set()
    for call in graph.calls:
        if not call.is_pure or any(view.buffer in overwritten for view in call.results):
            continue
        if call.function.overloadpacket in READ_ONLY_A_SHAPE or all(view.buffer in constants for view in call.inputs):
            constants.update(view.buffer for view in call.results)
            calls.add(call)
    return calls


def _overwritten(graph: Graph) -> set[Buffer]:
    return {view.buffer for call in graph.calls for view in call.changed}
