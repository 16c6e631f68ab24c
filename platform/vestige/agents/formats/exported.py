"""PyTorch's own exports: a .pt2 of `torch.export`, or TorchScript. The user has passed --trust-pickle."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map, tree_unflatten

from vestige.agents.advantages import Estimator
from vestige.agents.formats.graph import Input, graph_agent
from vestige.agents.formats.own import TorchNetwork
from vestige.agents.outside import OutsideAgent


def read(path: Path) -> OutsideAgent:
    with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            network = TorchNetwork(torch.jit.load(file, "cpu"))
            return OutsideAgent("TorchScript", network, estimator=Estimator(bootstrap_timeouts=True))
        program = torch.export.load(file)
    module, examples = program.module(), {node.name: node.meta.get("val") for node in program.graph.nodes}

    def run(arrays: list[np.ndarray]) -> Any:
        positional, named = tree_unflatten(map(torch.from_numpy, arrays), program.call_spec.in_spec)
        return tree_map(np.atleast_1d, module(*positional, **named))

    inputs = [_described(str(name), examples[name]) for name in program.graph_signature.user_inputs]
    return graph_agent("torch.export", inputs, run)


def _described(name: str, example: torch.Tensor) -> Input:
    batch, *shape = example.shape
    dtype = np.dtype(str(example.dtype).removeprefix("torch."))
    return Input(name, dtype, batch if type(batch) is int else None, tuple(n if type(n) is int else 1 for n in shape))
