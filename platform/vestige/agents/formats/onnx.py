"""An ONNX file, run by ONNX Runtime. Its reporting to its maker is switched off in runtime/patches.py."""

from pathlib import Path
from typing import Any

import numpy as np

from vestige.agents import layers
from vestige.agents.formats.graph import Input, graph_agent
from vestige.agents.onnx_weights import self_contained
from vestige.agents.outside import OutsideAgent
from vestige_analysis.errors import UserError

try:
    import onnxruntime
except ImportError:
    raise UserError("reading it needs ONNX Runtime: pip install onnxruntime") from None

TYPES = {"float": "float32", "double": "float64"}


def read(path: Path) -> OutsideAgent:
    onnxruntime.disable_telemetry_events()  # in case the caller imported it before Vestige
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1  # its errors are raised too
    # Given a path, it would map the weights' file into memory, and follow whatever is written there later.
    session = onnxruntime.InferenceSession(content := self_contained(path), options, providers=["CPUExecutionProvider"])
    inputs, names = [*map(_described, session.get_inputs())], [one.name for one in session.get_outputs()]

    def run(arrays: list[np.ndarray]) -> dict[str, np.ndarray]:
        outputs = session.run(names, {one.name: array for one, array in zip(inputs, arrays, strict=True)})
        return dict(zip(names, map(np.atleast_1d, outputs), strict=True))

    agent = graph_agent("ONNX", inputs, run)
    agent.layers = layers.of_onnx(content)
    return agent


def _described(given: Any) -> Input:
    """An axis of any size after the batch's is taken for time, of which one step is fed."""
    kind, (batch, *shape) = given.type.removeprefix("tensor(").removesuffix(")"), given.shape or [None]
    sizes = tuple(size if isinstance(size, int) else 1 for size in shape)
    return Input(given.name, np.dtype(TYPES.get(kind, kind)), batch if isinstance(batch, int) else None, sizes)
