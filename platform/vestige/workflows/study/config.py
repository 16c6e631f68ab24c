"""The settings of an online study, and the checks that need more than one of them."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from vestige.agents.ppo.base_recipes import recipe_defaults
from vestige.agents.ppo.recipes import Recipe
from vestige.defences.settings import DefenceSettings
from vestige.records.tasks import VIEW, Task, online_task, task_source
from vestige.runtime.settings import Count, Names, Number, Section, Study, Whole, merged, validated
from vestige.workflows.evaluate.attacks import IN_A_STUDY, AttackNames
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import TOLERATED_AUC

MAX_PROBE_STEPS = 2_000_000_000


class Members(Section):
    """The sizes that online and offline studies share. Offline, a record is an owner."""

    members: Count = Field(40, le=100_000)
    """The number of records that a target trains on."""
    non_members: Count = Field(40, ge=2, le=100_000)
    """The number of other records under audit. Together with the members they are the pool."""
    membership: Literal["exact", "coin"] = "exact"
    """With `coin`, each record is drawn by itself, so the two sizes hold only on average. With equal sizes, that allows
    a lower bound on ε."""
    shadow_members: Count | None = None
    """The number of the pool's records that a shadow trains on. Without it, as many as a target."""
    canaries: Whole = 0
    """How many of the pool's records are made unusual and are also judged by themselves."""

    @property
    def pool(self) -> int:
        return self.members + self.non_members

    @property
    def fair_coins(self) -> bool:
        return self.membership == "coin" and self.members == self.non_members

    @model_validator(mode="after")
    def _leaves_non_members(self) -> Self:
        if (self.shadow_members or 0) >= self.pool:
            raise ValueError(f"shadow_members ({self.shadow_members}) leaves no non-members in a pool of {self.pool}")
        if self.canaries > self.pool:
            raise ValueError(
                f"canaries ({self.canaries}) are more than the pool of {self.pool} records. Plant fewer, or raise "
                "members and non_members"
            )
        return self


class Records(Members):
    public: Count = Field(40, le=100_000)
    """The number of records outside the pool, on which the returns of shadows and targets are compared."""


class Reconstruction(Section):
    generations: Whole = Field(0, le=10_000)
    """For how many generations the search for a training map runs. With 0 there is no search."""


class Config(Study):
    task: str = "MiniGrid-LavaCrossingS9N2-v0"
    """A Gymnasium id with Discrete or Box actions, `module:Id` if a module registers it, or your own `module:Class`."""
    step_limit: Count | None = Field(None, le=100_000)
    """The most steps in an episode. Without it, that is the task's own limit, or else 1,000. MiniGrid's reward depends
    on it."""
    records: Records = Records()
    targets: Count = Field(1, le=1000)
    """The number of agents under audit. Each has its own members, and all share the shadows."""
    shadows: Count = Field(5, le=10_000)
    """The number of shadow agents, from which the attacks learn."""
    rollouts: Count = Field(25, le=10_000)
    """The number of episodes that each agent plays on each record."""
    attacks: AttackNames = Field(IN_A_STUDY, min_length=1)
    """The attacks, each a name or `module:object`."""
    signals: Names = Field([])
    """Signals of your own, as `module:object`, which the calibrated attacks weigh with their own."""
    reconstruction: Reconstruction = Reconstruction()
    null_control: bool = False
    """Whether the targets train on other records than those that count as their members, so that there is nothing to
    find."""
    tolerated_auc: Number = Field(TOLERATED_AUC, gt=0.5, lt=1)
    """The AUC that every attack must be shown to stay under for `no-leak-detected`."""
    recipe: Recipe = Recipe()
    defense: DefenceSettings = DefenceSettings()


def configure(settings: Mapping[str, Any], task: Task | None = None) -> tuple[Config, Task]:
    """Validate the settings, and fill the recipe in from its base, which depends on the task."""
    written = settings.get("recipe") or {}
    named = validated(Config, {key: value for key, value in settings.items() if key != "recipe"})
    task = task or online_task(task_source(named.task, named.parameters), named.step_limit)
    chosen = written if isinstance(written, Mapping) else {}
    defaults = recipe_defaults(task, str(chosen.get("base", "default")), str(chosen.get("estimator", "gae")))
    if "max_frames" in chosen and "min_frames" in defaults:  # a fixed length stays fixed
        defaults["min_frames"] = chosen["max_frames"]
    config = validated(Config, merged({"recipe": defaults}, {**settings, "recipe": written}))
    if config.recipe.network in ("conv", "one-hot") and not task.shows_cells:
        raise UserError(f"recipe.network: {config.recipe.network} reads MiniGrid's views; use mlp for {config.task}")
    if config.recipe.network == "conv" and task.observation_space.shape != (VIEW, VIEW, 3):
        raise UserError(f"recipe.network: conv needs a {VIEW}x{VIEW} view; use one-hot for {config.task}")
    if config.records.canaries and not task.family:
        raise UserError(
            "records.canaries are maps of MultiRoom, DoorKey, LavaCrossing or FourRooms. On another task, leave "
            "the key out"
        )
    if config.reconstruction.generations and not task.family:
        raise UserError("reconstruction searches for maps of MultiRoom, DoorKey, LavaCrossing or FourRooms")
    steps = (config.targets + config.shadows) * config.records.pool * config.rollouts * task.step_limit
    if steps > MAX_PROBE_STEPS:
        raise UserError(
            f"agents x records x rollouts x step limit is {steps:,}, over the limit of {MAX_PROBE_STEPS:,}: "
            "lower rollouts, step_limit or the number of records"
        )
    return config, task
