"""What a defence can change. The base class changes nothing, and is the defence `none`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vestige.online.defences.settings import Defense
from vestige.online.recipes import Recipe
from vestige.online.records import Record
from vestige.online.tasks import Task
from vestige_analysis.signals import Access

if TYPE_CHECKING:  # only workers pay for importing RLlib
    from vestige.online.config import Config
    from vestige.online.learner import Gradients, PPOLearner
    from vestige.online.runner import ColumnRunner

Batch = dict[str, np.ndarray]
Demands = dict[str, tuple[Any, str]]  # a config key, the value that it must have, and why


class Defence:
    """No defence."""

    defaults: ClassVar[dict[str, Any]] = {}  # every key of `defense` that it reads
    access: ClassVar[Access] = "values"  # what the released agent shows
    counter_attacks: ClassVar[tuple[str, ...]] = ()  # made for this defence, and always run against it
    prefers: ClassVar[dict[str, Any]] = {}  # values for config keys that nobody has set
    why_fixed_frames: ClassVar[str] = (
        "stopping at a return would hide the cost, so the agent and its twin train for all of recipe.max_frames"
    )

    def __init__(self, settings: Defense | None = None) -> None:
        self.settings = settings or Defense()

    # Before training, on the driver.

    @property
    def changes_training(self) -> bool:
        return bool(self.defaults)

    def demands(self) -> Demands:
        return {}

    def prepare(self, config: "Config", task: Task, public: list[Record]) -> None:
        """Refuse a study that this defence cannot serve, and work out what depends on the study's sizes."""

    def training_facts(self) -> dict[str, Any]:
        """Its part in an agent's store key. With none, the undefended agents serve."""
        return {"defense": self.settings.model_dump(exclude_none=True)} if self.changes_training else {}

    def release_facts(self) -> dict[str, Any]:
        """Its part in a probe's store key: all that `values` depends on."""
        return {}

    def privacy(self) -> dict[str, Any] | None:
        """The ε that it claims, if any."""
        return None

    # In training, on a worker. `gradients` and `values` run on another copy, and so can keep no state.

    def frames_per_round(self, recipe: Recipe) -> int:
        return recipe.frames_per_round

    def start(self, learner: "PPOLearner", runner: "ColumnRunner") -> None:
        pass

    def sample(self, learner: "PPOLearner", runner: "ColumnRunner") -> Batch:
        return runner.sample()

    def snapshot(self, runner: "ColumnRunner") -> dict[str, Any]:
        """What a checkpoint needs beside the learner's state."""
        return runner.episodes() | runner.get_state()

    def resume(self, runner: "ColumnRunner", state: dict[str, Any], rounds: int) -> None:
        """It follows `start`."""
        runner.replay(state)
        runner.set_state(state)

    def gradients(self, learner: "PPOLearner", columns: Batch) -> Iterator["Gradients"]:
        """One for each step that a round's columns give. Each is applied before the next is asked for."""
        return map(learner.gradient, learner.minibatches(columns))

    # In training and in the released agent.

    def values(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return values
