"""The hidden layers of a network that comes without its config, read from its graph."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

ACTIVATIONS = {"relu": "relu", "leakyrelu": "relu", "elu": "gelu", "gelu": "gelu", "silu": "swish", "tanh": "tanh"}


class Layers(NamedTuple):
    widths: list[int]
    activation: str  # the nearest that d3rlpy has

    def __str__(self) -> str:
        return f"{' × '.join(map(str, self.widths))} {self.activation}"


def of_onnx(content: bytes) -> Layers | None:
    try:
        import onnx
    except ImportError:
        return None
    graph = onnx.load_from_string(content).graph
    weights, shapes = {tensor.name: [*tensor.dims] for tensor in graph.initializer}, []
    for node in graph.node:
        if node.op_type in ("Gemm", "MatMul") and len(shape := weights.get(node.input[1], [])) == 2:
            transposed = any(own.name == "transB" and own.i for own in node.attribute)
            shapes.append(shape[::-1] if transposed else shape)
    return _layers(shapes, [node.op_type for node in graph.node])


def of_module(module: Any) -> Layers | None:
    """A plain one, one of TorchScript, or that of `torch.export`."""
    if hasattr(module, "inlined_graph"):
        names = [node.kind().removeprefix("aten::") for node in module.inlined_graph.nodes()]
    elif hasattr(module, "graph"):
        names = [str(node.target).removeprefix("aten.").partition(".")[0] for node in module.graph.nodes]
    else:
        names = [type(part).__name__ for part in module.modules()]
    shapes = [[*weight.shape][::-1] for weight in module.parameters() if weight.ndim == 2]
    return None if any(weight.ndim > 2 for weight in module.parameters()) else _layers(shapes, names)


def _layers(shapes: Sequence[Sequence[int]], operations: Iterable[str]) -> Layers | None:
    """Each shape is (inputs, outputs). The first chain of layers that fit together is taken for the policy's."""
    names = [name.lower().replace("_", "") for name in operations]
    if any(name.startswith(("conv", "lstm", "gru", "rnn")) for name in names):
        return None
    chain = [*shapes[:1]]
    for shape in shapes[1:]:
        if shape[0] == chain[-1][1]:
            chain.append(shape)
    first = next((ACTIVATIONS[name] for name in names if name in ACTIVATIONS), "relu")
    return Layers([int(shape[1]) for shape in chain[:-1]], first) if len(chain) > 1 else None
