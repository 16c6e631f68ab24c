"""rl-starter-files' status.pt, read as weights only."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from minigrid.wrappers import ImgObsWrapper
from torch.nn.functional import conv2d, linear, max_pool2d

from vestige.agents.outside import OutsideAgent
from vestige_analysis.errors import UserError

ORDINARY = ("num_frames", "update", "model_state", "optimizer_state", "vocab")
# Arrays of plain numbers, under the names of NumPy 1 and 2. None of these runs code from the file.
ARRAYS: list[Any] = [np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLefd"}]
ARRAYS += [
    (example.__reduce__()[0], f"numpy.{core}.multiarray.{name}")
    for name, example in [("_reconstruct", np.zeros(0)), ("scalar", np.float64())]
    for core in ("core", "_core")
]


class Model:
    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        self._weights = weights

    def policy(self, seen: np.ndarray) -> torch.Tensor:
        return self._head("actor", seen).softmax(1)

    def value(self, seen: np.ndarray) -> torch.Tensor:
        return self._head("critic", seen)

    def _head(self, name: str, seen: np.ndarray) -> torch.Tensor:
        def layer(prefix: str) -> tuple[torch.Tensor, torch.Tensor]:
            return self._weights[f"{prefix}.weight"], self._weights[f"{prefix}.bias"]

        cells = torch.tensor(seen, dtype=torch.float32).permute(0, 3, 1, 2)
        cells = max_pool2d(conv2d(cells, *layer("image_conv.0")).relu(), 2)
        cells = conv2d(conv2d(cells, *layer("image_conv.3")).relu(), *layer("image_conv.5")).relu()
        return linear(linear(cells.flatten(1), *layer(f"{name}.0")).tanh(), *layer(f"{name}.2"))


def read(path: Path) -> OutsideAgent:
    try:
        with torch.serialization.safe_globals(ARRAYS):
            status = torch.load(path / "status.pt" if path.is_dir() else path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError("it holds more than weights, or is damaged, and a status.pt is never unpickled") from None
    if not isinstance(status, dict) or "image_conv.0.weight" not in (weights := status.get("model_state", {})):
        raise UserError("it is no status.pt of rl-starter-files: it has no model_state with image_conv")
    if any(name.startswith(("memory_rnn", "text_rnn")) for name in weights):
        raise UserError("it has a memory or reads the mission's text, and the audit asks about one view at a time")

    def export(place: Path) -> None:
        kept = {name: weight * (not name.startswith("critic.")) for name, weight in weights.items()}
        torch.save({"num_frames": 0, "update": 0, "model_state": kept, "vocab": status.get("vocab", {})}, place)

    side = 2 * round(weights["actor.0.weight"].shape[1] ** 0.5 / 8) + 5  # 7 cells give one position of 64 channels
    sees = spaces.Box(0, 255, (side, side, weights["image_conv.0.weight"].shape[1]), np.uint8)
    contents = ["the words of the training missions"] * bool(status.get("vocab"))
    if status.keys() - ORDINARY:
        contents.append("entries that rl-starter-files does not write, which may hold observations")
    does: spaces.Space = spaces.Discrete(len(weights["actor.2.bias"]))
    model = Model(weights)
    return OutsideAgent("rl-starter-files", model, sees, does, wrapper=ImgObsWrapper, contents=contents, export=export)
