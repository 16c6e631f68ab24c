"""A recipe is all that says how a PPO agent trains."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator
from pydantic_core import to_jsonable_python

from vestige.agents.advantages import Estimator, Kind
from vestige.runtime.keys import keyed
from vestige.runtime.plugins import Parameters, Plugin, known_or_own, short_name
from vestige.runtime.settings import Count, Number, Section, Whole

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

    base: Literal["default", "paper", "paper-code"] = "paper"
    """The recipe that supplies every key that you leave out. `paper` is what the CriticAttack paper states, and
    `paper-code` what its authors' code does."""

    trainer: Literal["fast", "rllib"] = "fast"
    """With `rllib`, agents train with RLlib's own PPO. `fast` computes the same updates many times faster."""
    network: str = "conv"
    """The layers that the actor and the critic share: `conv` or `one-hot` for MiniGrid, `mlp` for any task, or your own
    as `module:object`."""
    width: Count = Field(128, le=4096)
    """The number of units in the first layer of `one-hot` and `mlp`."""
    actions: Literal["all", "useful"] = "all"
    """With `useful`, the agent does without the MiniGrid actions that its task never needs."""
    bounded_critic: bool = False
    """Whether a sigmoid keeps the critic's values between 0 and 1."""

    estimator: Kind = "gae"
    """The advantage estimator."""
    gamma: Share = 0.99
    """The discount."""
    gae_lambda: Share = 0.95
    """The λ of the estimator `gae`."""
    n_step: Count = Field(5, le=100_000)
    """The N of the estimator `n-step`."""
    bootstrap_timeouts: bool = False
    """Whether an episode that runs out of time is bootstrapped from the critic, instead of counting as ended."""
    standardise_advantages: bool = False
    """Whether each round's advantages are scaled to mean 0 and standard deviation 1."""

    envs: Count = Field(16, le=4096)
    """The number of environments that are stepped side by side."""
    frames_per_round: Count = Field(2048, le=2**20)
    """The number of frames that are collected between updates."""
    epochs: Count = Field(4, le=1000)
    """The number of passes over each round's frames."""
    minibatch: Count = 256
    """The number of frames in a gradient step."""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """With `rmsprop`, one epoch and a minibatch of a whole round, PPO is A2C."""
    learning_rate: Positive = Field(1e-3, le=1)
    """The optimizer's learning rate."""
    clip: Positive = 0.2
    """PPO's limit on the change in an action's probability ratio."""
    value_clip: Positive | None = 0.2
    """PPO's limit on the change in a value, or `null` for no limit."""
    value_weight: Weight = 0.5
    """The weight of the value loss."""
    entropy_weight: Weight = 0.01
    """The weight of the entropy bonus."""
    l2: Weight = Field(0.01 / 256)
    """The weight of the sum of squared weights, which is added to the mean value loss."""
    l2_over: Literal["critic-output", "critic", "all"] = "critic"
    """The weights that `l2` covers: the critic's last layer, the critic's whole head, or every layer."""
    gradient_clip: Positive = 0.5
    """The largest norm of a gradient."""

    target_return: Number | None = None
    """The mean training return at which an agent counts as having learned the task, and stops."""
    min_frames: Whole = 0
    """Training goes on for at least this many frames."""
    max_frames: Count = 4_000_000
    """An agent that has not learned the task after this many frames has failed."""
    attempts: Count = Field(3, le=100)
    """How many seeds are tried for each agent, the first included."""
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
        return known_or_own("network", name, NETWORKS)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.frames_per_round % self.envs:
            raise ValueError(f"frames_per_round ({self.frames_per_round}) must be a multiple of envs ({self.envs})")
        for small, large in [*pairwise(("minibatch", "frames_per_round", "max_frames")), ("min_frames", "max_frames")]:
            if getattr(self, small) > getattr(self, large):
                raise ValueError(
                    f"{small} ({getattr(self, small)}) exceeds {large} ({getattr(self, large)}). Lower the first "
                    "or raise the second"
                )
        return self
