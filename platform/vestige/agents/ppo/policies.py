"""Action distributions, given the actor's outputs. Sampling is in NumPy, where small calls are cheap."""

import math

import numpy as np
import torch
from gymnasium import spaces
from scipy.special import softmax
from torch import Tensor

from vestige.agents.ppo.recipes import Recipe
from vestige.records.tasks import USEFUL_ACTIONS, Task


class Categorical:
    """One logit for each of the task's actions that the agent may take."""

    def __init__(self, allowed: np.ndarray) -> None:
        self.allowed = allowed
        self.outputs = len(allowed)

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """All the chance that so many actions take."""
        return rng.gumbel(size=(*shape, self.outputs))

    def choose(self, logits: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return (logits + noise).argmax(1)

    def for_task(self, actions: np.ndarray) -> np.ndarray:
        return self.allowed[actions]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits, axis=1)

    def log_prob_and_entropy(self, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        # Torch vectorises along the last axis, and there are only a few actions.
        log_probs = logits.T.contiguous().log_softmax(0)
        return log_probs.gather(0, actions[None])[0], -(log_probs.exp() * log_probs).sum(0)


class Gaussian:
    """Means, then log spreads, as RLlib's diagonal Gaussian has them."""

    def __init__(self, dimensions: int) -> None:
        self.outputs = 2 * dimensions

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.standard_normal((*shape, self.outputs // 2), np.float32)

    def choose(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        mean, log_spread = np.split(outputs, 2, axis=1)
        return mean + np.exp(log_spread) * noise

    def for_task(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_spread = outputs.chunk(2, dim=1)
        scale = log_spread + math.log(2 * math.pi) / 2
        return -(((actions - mean) * torch.exp(-log_spread)).square() / 2 + scale).sum(1), (scale + 0.5).sum(1)


def policy_for(task: Task, recipe: Recipe) -> Categorical | Gaussian:
    if isinstance(task.action_space, spaces.Box):
        return Gaussian(math.prod(task.action_space.shape))
    if recipe.actions == "useful" and task.family:
        return Categorical(np.array(USEFUL_ACTIONS[task.family]))
    return Categorical(np.arange(int(task.action_space.n)))
