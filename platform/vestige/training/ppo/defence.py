"""What a defence can change. The base class changes nothing, and is the defence `none`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import Recipe
from vestige.records.starts import Starts
from vestige.runtime.plugins import is_own
from vestige.runtime.settings import Count, Number, Section
from vestige.runtime.store import keyed
from vestige_analysis.signals import Access

if TYPE_CHECKING:  # only workers pay for importing RLlib
    from vestige.training.ppo.learner import Gradients, PPOLearner
    from vestige.training.ppo.runner import ColumnRunner

KINDS = ["none", "remix", "cross-fit", "distill", "dp-sgd", "dp-lsl", "critic-noise", "early-stopping", "weight-decay"]
KINDS += ["actor-only", "actions-only"]
Demands = dict[str, tuple[Any, str]]  # a config key, the value that it must have, and why


class Defense(Section):
    """The `defense` section of a config. A key left at `null` takes the chosen kind's default."""

    kind: str = Field(
        "none", description=f"The defence: one of {', '.join(f'`{kind}`' for kind in KINDS)}, or your own."
    )
    r: Number | None = Field(None, ge=0, le=1, description="the share of values that get noise")
    unit: Literal["transition", "map", "owner"] | None = Field(None, description="what DP-SGD clips")
    sigma: Number | None = Field(None, ge=0, le=1e4, description="DP-SGD's noise")
    epsilon: Number | None = Field(None, gt=0, le=500, description="the ε that decides the noise")
    delta: Number | None = Field(None, ge=1e-15, lt=1)
    clip: Number | None = Field(None, gt=0, description="the largest norm of one unit's gradient")
    maps_per_round: Count | None = Field(None, le=4096, description="the expected size of a round's sample")
    rate: Number | None = Field(None, gt=0, le=1, description="the chance that a round samples an owner")
    rounds: Count | None = Field(None, le=1_000_000, description="private updates on a log")
    steps_per_map: Count | None = Field(None, le=10_000, description="frames that a sampled map gets in a round")
    learning_rate: Number | None = Field(None, gt=0, le=1, description="Adam's, for one private step a round")
    repeatable: bool | None = Field(None, description="draw the noise from the seed, and give up the guarantee")
    public_records: Count | None = Field(None, le=100_000, description="records that the student trains on")
    maps: Count | None = Field(None, le=100_000, description="the most that `remix` makes")
    generator: str | None = Field(None, description="a `module:function` that makes them, in place of splicing")
    teachers: Count | None = Field(None, le=99, multiple_of=3, description="of `cross-fit`")
    share: Number | None = Field(None, gt=0, le=1, description="of the training, after which `early-stopping` stops")
    decay: Number | None = Field(None, ge=0, le=100, description="of `weight-decay`")

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        if kind not in KINDS and not is_own("defence", kind):
            raise ValueError(f"there is no defence {kind!r}; choose from {', '.join(KINDS)}, or module:object")
        return kind


class Defence:
    """No defence."""

    defaults: ClassVar[dict[str, Any]] = {}  # every key of `defense` that it reads
    access: Access = "weights"  # what the released agent shows
    counter_attacks: tuple[str, ...] = ()  # made for this defence, and always run against it
    by_row: ClassVar[bool] = False  # whether it needs each row's own gradient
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

    @property
    def guarantees(self) -> bool:
        """Whether a guarantee rests on its noise, which must then follow from no seed."""
        return self.settings.repeatable is False

    @property
    def can_stack(self) -> bool:
        """Whether it leaves PPO's update as it is, so that a GPU can make it."""
        return all(getattr(type(self), name) is getattr(Defence, name) for name in ("sample", "gradients", "values"))

    def demands(self) -> Demands:
        return {}

    def prepare(self, recipe: Recipe, public: Starts, members: int, pool: int) -> None:
        """Refuse a study that this defence cannot serve, and work out what depends on the study's sizes."""

    def training_facts(self) -> dict[str, Any]:
        """Its part in an agent's store key. With none, the undefended agents serve."""
        return {"defense": keyed(self.settings, ["kind"])} if self.changes_training else {}

    def release_facts(self) -> dict[str, Any]:
        """Its part in a probe's store key: all that `values` depends on."""
        return {}

    def privacy(self) -> dict[str, Any] | None:
        """The ε that it claims, if any."""
        return None

    # In training, on a worker. `gradients` and `values` run on another copy, and so can keep no state.

    def training_records(self, members: Starts, seed: int) -> Starts:
        return members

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

    def finish(self, weights: Arrays, rng: np.random.Generator) -> Arrays:
        """The weights that are stored, from the trained ones."""
        return weights

    # In training and in the released agent.

    def values(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return values
