"""The small policies that `vestige dataset collect` acts with. `make behaviours` trains them again."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

FOLDER = Path(__file__).parent
TASKS = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
NOISE = 0.2


@dataclass(frozen=True, eq=False)
class Behaviour:
    """Two hidden layers with tanh, on standardised observations."""

    arrays: dict[str, np.ndarray]

    @classmethod
    def shipped(cls, task: str) -> "Behaviour":
        return cls(safetensors.numpy.load_file(FOLDER / f"{task}.safetensors"))

    def act(self, observation: np.ndarray) -> np.ndarray:
        signal = ((observation - self.arrays["mean"]) / self.arrays["scale"]).clip(-10, 10)
        for layer in range(3):
            signal = (
                self.arrays[f"weight{layer}"] @ (np.tanh(signal) if layer else signal) + self.arrays[f"bias{layer}"]
            )
        return signal.clip(-1, 1)
