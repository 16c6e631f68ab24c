"""`relearn` for a PPO agent: a fresh network copies the original on the retained maps, and then trains by PPO."""

import copy
import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import WEIGHTS, Recipe
from vestige.runtime.parts import Defence
from vestige.runtime.store import Entry
from vestige.training.ppo.imitation import ADVICE, advice_of, imitate
from vestige.training.ppo.loop import PPOLoop

if TYPE_CHECKING:
    from vestige.training.ppo.learner import Gradients, PPOLearner
    from vestige.training.ppo.runner import ColumnRunner

SHARE, COPYING = 0.25, 0.25  # of the original's frames, and of those


class RelearnMaps(Defence, PPOLoop):
    """No weight is inherited, and no removed map is played. But the original's answers were shaped by those maps."""

    def __init__(self, original: Entry, frames: int) -> None:
        arrays, self._frames = dict(original.arrays), frames
        self._weights = {name.removeprefix(WEIGHTS): arrays[name] for name in sorted(arrays) if WEIGHTS in name}

    def training_facts(self) -> dict[str, Any]:
        digest = hashlib.sha256(b"".join(array.tobytes() for array in self._weights.values())).hexdigest()
        return {"relearned_from": [digest, self._frames, SHARE, COPYING]}

    def frames(self, recipe: Recipe) -> tuple[int, int]:
        frames = max(2 * recipe.frames_per_round, int(SHARE * self._frames))
        return frames, frames

    def start(self, learner: "PPOLearner", runner: "ColumnRunner") -> None:
        self._teacher, recipe = copy.deepcopy(runner.module), runner.recipe
        self._teacher.set_state(self._weights)
        self._copying = max(1, int(COPYING * self.frames(recipe)[1] / recipe.frames_per_round))

    def resume(self, runner: "ColumnRunner", state: dict[str, Any], rounds: int) -> None:
        self._copying -= rounds
        super().resume(runner, state, rounds)

    def sample(self, learner: "PPOLearner", runner: "ColumnRunner") -> Arrays:
        columns, self._copying = runner.sample(), self._copying - 1
        return columns | ({ADVICE: advice_of(self._teacher, columns)} if self._copying >= 0 else {})

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        if ADVICE not in columns:
            return super().gradients(learner, columns)
        return (imitate(learner, batch) for batch in learner.minibatches(columns))
