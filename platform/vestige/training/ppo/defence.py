"""What a defence can change. The base class changes nothing, and is the defence `none`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import Recipe
from vestige.records.starts import Starts
from vestige.runtime.plugins import known_or_own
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

    kind: str = "none"
    """The defence: `none`, `cross-fit`, `dp-sgd`, `early-stopping`, `weight-decay`, `actor-only`, `actions-only`, or
    your own as `module:object`. Online studies also have `remix`, `distill`, `critic-noise` and `dp-lsl`. A key that
    the chosen defence does not read is refused."""
    r: Number | None = Field(None, ge=0, le=1)
    """For `critic-noise`, the share R of values that get noise. The default is 0.3."""
    unit: Literal["transition", "map", "owner"] | None = None
    """For `dp-sgd`, whose gradient is clipped. The default is `transition`, or on a log `owner`."""
    sigma: Number | None = Field(None, ge=0, le=1e4)
    """For `dp-sgd` by transition, the standard deviation of the noise, 0.2 by default. By map or owner, that divided by
    the clip."""
    epsilon: Number | None = Field(None, gt=0, le=500)
    """The ε to reach, in place of `sigma`. The default is 8 for `dp-sgd` by map or owner, and 1 for `dp-lsl`."""
    delta: Number | None = Field(None, ge=1e-15, lt=1)
    """The δ of the guarantee. The default is 1e-4 by transition, 1e-5 by map or owner, and 2e-5 for `dp-lsl`."""
    clip: Number | None = Field(None, gt=0)
    """For `dp-sgd`, the largest norm of one unit's gradient. The default is 0.2 by transition, and otherwise 0.1."""
    maps_per_round: Count | None = Field(None, le=4096)
    """For `dp-sgd` by map, the expected number of maps that a round samples. The default is 128."""
    rate: Number | None = Field(None, gt=0, le=1)
    """For `dp-sgd` by owner, the chance that a round samples an owner. The default is 0.1."""
    rounds: Count | None = Field(None, le=1_000_000)
    """For `dp-sgd` by owner, the number of private updates. The default is 2,000."""
    actions: Count | None = Field(None, ge=2, le=100_000)
    """For `dp-sgd` by owner, the number of discrete actions. The default is the task's, or else a noisy estimate."""
    steps_per_map: Count | None = Field(None, le=10_000)
    """For `dp-sgd` by map, the frames that a sampled map gets in a round. The default is the step limit, up to 128."""
    learning_rate: Number | None = Field(None, gt=0, le=1)
    """For `dp-sgd`, Adam's learning rate in the first round. The default is 0.02 by map, and by owner it follows the
    noise."""
    repeatable: bool | None = None
    """For `dp-sgd` by map or owner and for `dp-lsl`, `true` draws the noise from the seed, which gives up the
    guarantee."""
    public_records: Count | None = Field(None, le=100_000)
    """For `distill`, the number of public maps that the teacher and the student train on. The default is 160."""
    maps: Count | None = Field(None, le=100_000)
    """For `remix`, the most maps that it makes. The default is 2,000."""
    generator: str | None = None
    """For `remix`, a `module:function` that makes the records, in place of splicing."""
    teachers: Count | None = Field(None, le=99, multiple_of=3)
    """For `cross-fit`, the number of teachers, which is a multiple of 3. The default is 3."""
    share: Number | None = Field(None, gt=0, le=1)
    """For `early-stopping`, the share of the training after which it stops. The default is 0.4."""
    decay: Number | None = Field(None, ge=0, le=100)
    """For `weight-decay`, the decay, as in AdamW. The default is 0.3."""

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        return known_or_own("defence", kind, KINDS)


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
