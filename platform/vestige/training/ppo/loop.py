"""How PPO samples and updates in each round. A defence that is made for PPO overrides parts of this."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import Recipe
from vestige.records.starts import Starts
from vestige.runtime.parts import Defence

if TYPE_CHECKING:  # only workers pay for importing RLlib
    from vestige.training.ppo.learner import Gradients, PPOLearner
    from vestige.training.ppo.runner import ColumnRunner

Demands = dict[str, tuple[Any, str]]  # a config key, the value that it must have, and why


class PPOLoop:
    """Plain PPO. `gradients` runs on another copy than the other methods do, and so can keep no state."""

    by_row: ClassVar[bool] = False  # whether it needs each row's own gradient
    prefers: ClassVar[dict[str, Any]] = {}  # values for config keys that nobody has set
    why_fixed_frames: ClassVar[str] = (
        "stopping at a return would hide the cost, so the agent and its twin train for all of recipe.max_frames"
    )

    def demands(self) -> Demands:
        return {}

    def prepare(self, recipe: Recipe, public: Starts, members: int, pool: int) -> None:
        """Refuse what it cannot serve, and work out what depends on these sizes."""

    @property
    def can_stack(self) -> bool:
        """Whether it leaves PPO's update as it is, so that a GPU can make it."""
        return all(getattr(type(self), name) is getattr(PPOLoop, name) for name in ("sample", "gradients"))

    @property
    def is_plain(self) -> bool:
        """Whether it leaves PPO's start as it is too, so that RLlib's own PPO can train."""
        return self.can_stack and type(self).start is PPOLoop.start

    def frames(self, recipe: Recipe) -> tuple[int, int]:
        """The fewest and the most that a training takes."""
        return recipe.min_frames, recipe.max_frames

    def frames_per_round(self, recipe: Recipe) -> int:
        return recipe.frames_per_round

    def start(self, learner: "PPOLearner", runner: "ColumnRunner") -> None:
        pass

    def sample(self, learner: "PPOLearner", runner: "ColumnRunner") -> Arrays:
        return runner.sample()

    def snapshot(self, runner: "ColumnRunner") -> dict[str, Any]:
        """What a checkpoint needs beside the learner's state."""
        return runner.episodes() | runner.get_state()

    def resume(self, runner: "ColumnRunner", state: dict[str, Any], rounds: int) -> None:
        """It follows `start`."""
        runner.replay(state)
        runner.set_state(state)

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        """One for each step that a round's columns give. Each is applied before the next is asked for."""
        return map(learner.gradient, learner.minibatches(columns))


class HookedLoop(PPOLoop):
    """PPO under a defence that knows nothing of PPO's rounds."""

    def __init__(self, defence: Defence) -> None:
        self._defence, self._hooks = defence, defence.hooks()

    @property
    def can_stack(self) -> bool:
        return self._defence.weight_decay() is None and not self._hooks & {"loss", "gradient"}

    def frames(self, recipe: Recipe) -> tuple[int, int]:
        if (share := self._defence.share_of_training()) is None:
            return super().frames(recipe)
        frames = max(recipe.frames_per_round, int(share * recipe.max_frames))
        return frames, frames

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        if "loss" in self._hooks:
            columns = columns | {"observations": columns["obs"][columns["view_index"]]}
        for batch in learner.minibatches(columns):
            gradients = learner.gradient(batch)
            if self._hooks & {"loss", "gradient"}:
                (gradient,) = (tensor.numpy() for tensor in gradients.values())
                gradient = gradient + self._of_the_loss(learner, batch) if "loss" in self._hooks else gradient
                gradients = learner.as_gradients(self._defence.gradient(gradient, learner.rng))
            if decay := self._defence.weight_decay():
                for weights in gradients:
                    weights.data.mul_(1 - learner.config.recipe.learning_rate * decay)
            yield gradients

    def _of_the_loss(self, learner: "PPOLearner", batch: Arrays) -> np.ndarray:
        import torch

        from vestige.agents.ppo.module import BothHeads

        names, network = ("observations", "actions", "advantages", "value_targets"), BothHeads(learner.actor_critic)
        loss: Any = self._defence.loss(network, {name: torch.from_numpy(batch[name]) for name in names})
        return network.gradient_of(loss).numpy()


def loop_of(defence: Defence) -> PPOLoop:
    return defence if isinstance(defence, PPOLoop) else HookedLoop(defence)
