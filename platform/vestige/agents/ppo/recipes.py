"""A recipe is all that says how an agent trains: the paper's, or a default that learns the task."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator
from pydantic_core import to_jsonable_python

from vestige.agents.advantages import Estimator
from vestige.records.tasks import Task
from vestige.runtime.plugins import Parameters, Plugin, is_own, short_name
from vestige.runtime.settings import Count, Number, Section, Whole
from vestige.runtime.store import keyed

Share = Annotated[Number, Field(ge=0, le=1)]
Positive = Annotated[Number, Field(gt=0)]
Weight = Annotated[Number, Field(ge=0)]
WEIGHTS = "weights."  # before the names of a stored agent's arrays
NETWORKS, OWN = ("conv", "one-hot", "mlp"), "own_network"
KEYED = (
    *("network", "width", "actions", "bounded_critic", "estimator", "gamma", "gae_lambda", "n_step"),
    *("bootstrap_timeouts", "standardise_advantages", "envs", "frames_per_round", "epochs", "minibatch"),
    *("learning_rate", "clip", "value_clip", "value_weight", "entropy_weight", "l2", "l2_over", "gradient_clip"),
    *("target_return", "min_frames", "max_frames"),
)


class Recipe(Section):
    """The defaults declared here are the paper's: rl-starter-files, with value clipping and L2."""

    base: Literal["default", "paper"] = Field("paper", description="where unset keys get their values")

    network: str = Field("conv", description="`conv` or `one-hot` for MiniGrid, `mlp` for any task, or your own")
    width: Count = Field(128, le=4096, description="units in the first layer of `one-hot` and `mlp`")
    actions: Literal["all", "useful"] = Field("all", description="`useful` drops those that a family never needs")
    bounded_critic: bool = Field(False, description="a sigmoid keeps values between 0 and 1")

    estimator: Literal["td", "n-step", "gae"] = Field("gae", description="the advantage estimator")
    gamma: Share = Field(0.99, description="the discount")
    gae_lambda: Share = Field(0.95, description="λ, for `gae`")
    n_step: Count = Field(5, le=100_000, description="N, for `n-step`")
    bootstrap_timeouts: bool = Field(False, description="a time-out is not terminal, in training and probing")
    standardise_advantages: bool = Field(False, description="to mean 0 and spread 1, over each round")

    envs: Count = Field(16, le=4096, description="environments stepped side by side")
    frames_per_round: Count = Field(2048, le=2**20, description="frames collected between updates")
    epochs: Count = Field(4, le=1000, description="passes over each round")
    minibatch: Count = Field(256, description="frames per gradient step")
    learning_rate: Positive = Field(1e-3, le=1, description="Adam's")
    clip: Positive = Field(0.2, description="PPO's limit on the change in an action's probability ratio")
    value_clip: Positive | None = Field(0.2, description="PPO's limit on the change in a value; `null` for none")
    value_weight: Weight = Field(0.5, description="of the value loss")
    entropy_weight: Weight = Field(0.01, description="of the entropy bonus")
    l2: Weight = Field(0.01 / 256, description="times the sum of squared weights, added to the mean value loss")
    l2_over: Literal["critic-output", "critic", "all"] = Field(
        "critic", description="the critic's last layer, its whole head, or every layer"
    )
    gradient_clip: Positive = Field(0.5, description="the largest gradient norm")

    target_return: Number | None = Field(None, description="the mean training return at which an agent has learned")
    min_frames: Whole = Field(0, description="training goes on at least this long")
    max_frames: Count = Field(4_000_000, description="an agent that has not learned by now has failed")
    attempts: Count = Field(3, le=100, description="seeds tried for each agent, the first included")
    _own_network: Plugin | None = PrivateAttr(None)

    @property
    def own_network(self) -> Plugin | None:
        return self._own_network

    def with_network(self, parameters: Parameters) -> Self:
        """With the code of its network, if that is the user's own."""
        recipe = self.model_copy()
        recipe._own_network = None if self.network in NETWORKS else Plugin.find("network", self.network, parameters)
        return recipe

    @property
    def returns(self) -> Estimator:
        return Estimator(self.gamma, self.bootstrap_timeouts, self.estimator, self.gae_lambda, self.n_step)

    @property
    def identity(self) -> dict[str, Any]:
        """Its part in a store key. `base` and `attempts` change no single training."""
        known = {key: value for key, value in keyed(self, KEYED).items() if key not in ("base", "attempts")}
        own = self.own_network
        return known | ({OWN: {"sha256": own.identity, "parameters": to_jsonable_python(own.arguments)}} if own else {})

    @classmethod
    def of_identity(cls, identity: Mapping[str, Any]) -> Self:
        """A stored agent's. If its network is a user's own, this imports the module that the agent names."""
        recipe, own = cls(**{key: value for key, value in identity.items() if key != OWN}), identity.get(OWN, {})
        return recipe.with_network({short_name(recipe.network): own.get("parameters", {})})

    @field_validator("network")
    @classmethod
    def _known_network(cls, name: str) -> str:
        if name not in NETWORKS and not is_own("network", name):
            raise ValueError(f"there is no network {name!r}; choose from {', '.join(NETWORKS)}, or module:object")
        return name

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.frames_per_round % self.envs:
            raise ValueError(f"frames_per_round ({self.frames_per_round}) is no multiple of envs ({self.envs})")
        for small, large in [*pairwise(("minibatch", "frames_per_round", "max_frames")), ("min_frames", "max_frames")]:
            if getattr(self, small) > getattr(self, large):
                raise ValueError(f"{small} ({getattr(self, small)}) exceeds {large} ({getattr(self, large)})")
        return self


# Advantages are not standardised: before the first reward they are noise, and scaled up they wreck the policy.
GRID: dict[str, Any] = {"network": "one-hot", "actions": "useful", "bounded_critic": True, "l2": 0.0}
GRID |= {"envs": 128, "frames_per_round": 4096, "minibatch": 1024, "learning_rate": 2e-3, "entropy_weight": 0.003}
OPAQUE: dict[str, Any] = {"network": "mlp", "width": 64, "gamma": 0.95, "bootstrap_timeouts": True, "l2": 0.0}
OPAQUE |= {"standardise_advantages": True, "epochs": 10, "value_clip": None, "entropy_weight": 0.0}
# A little under what a memoryless agent reaches on MultiRoom-N2-S4, DoorKey-8x8, LavaCrossingS9N2 and FourRooms.
TARGET_RETURNS = {"MultiRoom": 0.75, "DoorKey": 0.9, "LavaCrossing": 0.9, "FourRooms": 0.65}


def recipe_defaults(task: Task, base: str) -> dict[str, Any]:
    """The settings of a base recipe on a task, where they differ from `Recipe`'s own."""
    values: dict[str, Any] = {"base": base}
    if not task.family:
        values["max_frames"] = 1_000_000
    if task.minigrid:
        values["target_return"] = TARGET_RETURNS.get(task.family or "", 0.7)
    else:
        values["target_return"] = getattr(task.source, "reward_threshold", None)
    if base == "paper":
        return values
    if task.family:
        return values | GRID
    if task.shows_cells:
        return values | GRID | {"actions": "all", "bounded_critic": False, "envs": 16}
    return values | OPAQUE
