"""The small policies that `vestige dataset collect` acts with. `make behaviours` trains them again."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from vestige.agents.agent import Agent, Arrays

FOLDER = Path(__file__).parent
TASKS = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
NOISE = 0.2


def file_of(task: str, second: bool = False) -> Path:
    """Each task has a second policy, whose episodes visit other states."""
    return FOLDER / (f"{task}-second.safetensors" if second else f"{task}.safetensors")


class Behaviour(Agent):
    """Two hidden layers with tanh, on standardised observations, and noise on the actions."""

    episodes_at_once = 32

    def __init__(self, task: str, noise: float, streams: Iterable[np.random.Generator], second: bool = False) -> None:
        self.arrays = safetensors.numpy.load_file(file_of(task, second))
        self._noise, self._streams = noise, iter(streams)

    def initial_state(self, episodes: int) -> np.ndarray:
        """Each episode has its own stream, so a longer collection starts with the episodes of a shorter one."""
        return np.array(list(islice(self._streams, episodes)))

    def answer(self, observations: Any, state: Any = None) -> Arrays:
        intended = np.array([self.act(seen) for seen in observations])  # a batch would round by its size
        draws = [rng.normal(0, self._noise, intended.shape[1]) for rng in state]
        return {"actions": (intended + draws).clip(-1, 1), "state": state}

    def act(self, observation: np.ndarray) -> np.ndarray:
        signal = ((observation - self.arrays["mean"]) / self.arrays["scale"]).clip(-10, 10)
        for layer in range(3):
            signal = np.tanh(signal) if layer else signal
            signal = self.arrays[f"weight{layer}"] @ signal + self.arrays[f"bias{layer}"]
        return signal.clip(-1, 1)
