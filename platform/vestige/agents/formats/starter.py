"""rl-starter-files' status.pt, read as weights only."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from minigrid.wrappers import ImgObsWrapper
from torch.nn.functional import conv2d, linear, max_pool2d

from vestige.agents.model import Model, Outputs
from vestige.agents.outside import OutsideAgent
from vestige.agents.torch_weights import load_weights
from vestige_analysis.errors import UserError

ORDINARY = ("num_frames", "update", "model_state", "optimizer_state", "vocab")


class Starter(Model):
    """Its memory is the hidden and the cell state of an LSTM. A GRU reads the mission."""

    def __init__(self, weights: dict[str, torch.Tensor], vocabulary: dict[str, int]) -> None:
        self._weights, self._vocabulary, self._missions = weights, vocabulary, dict[str, torch.Tensor]()
        self.remembers, self.reads = "memory_rnn.weight_hh" in weights, "word_embedding.weight" in weights

    def initial_state(self, count: int) -> Any:
        return (
            np.zeros((count, 2, self._weights["memory_rnn.weight_hh"].shape[1]), np.float32) if self.remembers else None
        )

    def __call__(self, seen: Any, state: Any) -> Outputs:
        cells = torch.tensor(seen["image"] if self.reads else seen, dtype=torch.float32).permute(0, 3, 1, 2)
        cells = max_pool2d(conv2d(cells, *self._layer("image_conv.0")).relu(), 2)
        cells = conv2d(conv2d(cells, *self._layer("image_conv.3")).relu(), *self._layer("image_conv.5")).relu()
        features, outputs = cells.flatten(1), Outputs()
        if self.remembers:
            features, cell = torch.lstm_cell(features, torch.tensor(state).unbind(1), *self._recurrent("memory_rnn.{}"))
            outputs["state"] = torch.stack([features, cell], 1).numpy()
        if self.reads:
            features = torch.hstack([features, torch.vstack([*map(self._mission, seen["mission"])])])
        logits, value = (
            linear(linear(features, *self._layer(f"{head}.0")).tanh(), *self._layer(f"{head}.2"))
            for head in ("actor", "critic")
        )
        return outputs | {"policy": logits.softmax(1), "value": value}

    def _mission(self, text: str) -> torch.Tensor:
        """A word that training never met takes the next free number, as in rl-starter-files."""
        if text not in self._missions:
            hidden = torch.zeros(1, self._weights["text_rnn.weight_hh_l0"].shape[1])
            for word in re.findall("[a-z]+", text.lower()):
                embedded = self._weights["word_embedding.weight"][
                    [self._vocabulary.get(word, len(self._vocabulary) + 1)]
                ]
                hidden = torch.gru_cell(embedded, hidden, *self._recurrent("text_rnn.{}_l0"))
            self._missions[text] = hidden
        return self._missions[text]

    def _layer(self, prefix: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[f"{prefix}.weight"], self._weights[f"{prefix}.bias"]

    def _recurrent(self, pattern: str) -> list[torch.Tensor]:
        return [self._weights[pattern.format(name)] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]


def read(path: Path) -> OutsideAgent:
    try:
        status = load_weights(path / "status.pt" if path.is_dir() else path)
    except pickle.UnpicklingError:
        raise UserError("it holds more than weights, or is damaged, and a status.pt is never unpickled") from None
    if not isinstance(status, dict) or "image_conv.0.weight" not in (weights := status.get("model_state", {})):
        raise UserError(
            "it holds weights, but not their network, and is not rl-starter-files' status.pt. Load them into the "
            "network in a few lines of your own, and name that as module:object"
        )
    model = Starter(weights, status.get("vocab") or {})
    if model.reads and not status.get("vocab"):
        raise UserError("it reads the mission, but its `vocab` is missing: copy that of the training into the file")

    def export(place: Path) -> None:
        kept = {name: weight.detach() * (not name.startswith("critic.")) for name, weight in weights.items()}
        torch.save({"num_frames": 0, "update": 0, "model_state": kept, "vocab": status.get("vocab", {})}, place)

    width = weights["actor.0.weight"].shape[1] - (weights["text_rnn.weight_hh_l0"].shape[1] if model.reads else 0)
    side = 2 * round(width**0.5 / 8) + 5  # 7 cells give one position of 64 channels
    sees = spaces.Box(0, 255, (side, side, weights["image_conv.0.weight"].shape[1]), np.uint8)
    contents = ["the words of the training missions"] * bool(status.get("vocab"))
    if status.keys() - ORDINARY:
        contents.append("entries that rl-starter-files does not write, which may hold observations")
    does: spaces.Space = spaces.Discrete(len(weights["actor.2.bias"]))
    agent = OutsideAgent("rl-starter-files", model, action_space=does, contents=contents, export=export)
    agent.weights = [*weights.values()]
    if not model.reads:
        agent.observation_space, agent.wrapper = sees, ImgObsWrapper
    return agent
