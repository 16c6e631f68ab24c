"""The algorithms that a study can train, and their settings."""

import re
from dataclasses import dataclass, field, fields
from typing import Any, Self

from gymnasium import spaces
from pydantic import Field, StrictBool, StrictInt, field_validator, model_validator

from vestige.agents.d3rlpy import Blueprint
from vestige.runtime.settings import Count, Number, Section

COUNTED_IN_STEPS = ("warmup_steps", "target_update_interval")  # a shorter training must shorten these too
ACTOR_CRITIC = {"actor_encoder_factory": [256, 256], "critic_encoder_factory": [256, 256]}
VAE = {"imitator_encoder_factory": [750, 750]}
WITH_VAE = {name: [400, 300] for name in ACTOR_CRITIC} | VAE
PER_MILLE = {"type": "multiply", "params": {"multiplier": 0.001}}
BY_RETURN = {"type": "return", "params": {"multiplier": 1000.0}}


@dataclass(frozen=True)
class Algorithm:
    """Layers and `params` are TrajDeleter's settings for Hopper, where those differ from d3rlpy's."""

    type: str
    layers: dict[str, list[int]]
    params: dict[str, Any] = field(default_factory=dict)
    # d3rlpy's warm-ups and target intervals suit a million steps: a short training would never leave them.
    shares_of_training: dict[str, float] = field(default_factory=dict)

    @property
    def discrete(self) -> bool:
        return self.type.startswith("discrete")

    @property
    def has_critic(self) -> bool:
        return self.type.removeprefix("discrete_") not in ("bc", "decision_transformer")


ALGORITHMS = {
    "td3+bc": Algorithm("td3_plus_bc", ACTOR_CRITIC),
    "iql": Algorithm("iql", ACTOR_CRITIC | {"value_encoder_factory": [256, 256]}, {"reward_scaler": BY_RETURN}),
    "cql": Algorithm("cql", {name: [256] * 3 for name in ACTOR_CRITIC}, {"alpha_learning_rate": 0.0}),
    "bcq": Algorithm("bcq", WITH_VAE),
    "bear": Algorithm("bear", ACTOR_CRITIC | VAE, {"temp_learning_rate": 0.0}, {"warmup_steps": 0.04}),
    "plas-p": Algorithm(
        "plas_with_perturbation", WITH_VAE, {"action_flexibility": 0.01, "lam": 1.0}, {"warmup_steps": 0.5}
    ),
    "discrete-cql": Algorithm("discrete_cql", {"encoder_factory": [256, 256]}, {}, {"target_update_interval": 0.008}),
    "discrete-bcq": Algorithm("discrete_bcq", {"encoder_factory": [256, 256]}, {}, {"target_update_interval": 0.008}),
    "bc": Algorithm("bc", {"encoder_factory": [256, 256]}),
    "discrete-bc": Algorithm("discrete_bc", {"encoder_factory": [256, 256]}),
    # The last layer of its encoder sets the width of the transformer.
    "decision-transformer": Algorithm("decision_transformer", {"encoder_factory": [128]}, {"reward_scaler": PER_MILLE}),
}


class AgentSettings(Section):
    algorithm: str = "td3+bc"
    """The offline algorithm: `td3+bc`, `iql`, `cql`, `bcq`, `bear`, `plas-p`, `bc`, `decision-transformer`,
    `discrete-cql`, `discrete-bcq` or `discrete-bc`."""
    steps: Count = Field(100_000, le=100_000_000)
    """The number of updates in a training from scratch."""
    hidden: list[Count] | None = Field(None, min_length=1, max_length=8)
    """The sizes of the hidden layers of every network. Without it, they are those of the TrajDeleter paper."""
    batch_size: Count | None = Field(None, le=65_536)
    """The number of transitions in an update. Without it, it is the paper's."""
    learning_rate: Number | None = Field(None, gt=0, le=1)
    """The learning rate of every network. Without it, each has the paper's."""
    gamma: Number = Field(0.99, gt=0, le=1)
    """The discount."""
    standardise: bool = True
    """Whether observations are scaled by the mean and standard deviation of the training data."""
    options: dict[str, StrictBool | StrictInt | Number] = Field({})
    """Further numeric fields of the algorithm's config in d3rlpy, such as `{alpha: 1}`."""

    @field_validator("algorithm")
    @classmethod
    def _known(cls, written: str) -> str:
        for name in ALGORITHMS:
            if _letters(written) in (_letters(name), _letters(ALGORITHMS[name].type)):
                return name
        raise ValueError(f"there is no algorithm {written!r}; choose from {', '.join(ALGORITHMS)}")

    @field_validator("hidden")
    @classmethod
    def _not_too_wide(cls, layers: list[int] | None) -> list[int] | None:
        if layers and max(layers) > 8192:
            raise ValueError("a layer may have at most 8,192 units")
        return layers

    @model_validator(mode="after")
    def _known_options(self) -> Self:
        """d3rlpy would ignore an unknown field in silence."""
        if self.options:
            from vestige.agents.d3rlpy.algos import config_class

            config = config_class(ALGORITHMS[self.algorithm].type)
            known: dict[str, Any] = {one.name: one.type for one in fields(config)}
            numeric = [name for name, kind in known.items() if kind in (int, float, bool) and name != "compile_graph"]
            for name, value in self.options.items():
                if name not in numeric:
                    raise ValueError(f"{self.algorithm} has no option {name}; choose from {', '.join(numeric)}")
                if known[name](value) != value or value < (known[name] is int and "step" not in name):
                    raise ValueError(
                        f"the option {name} cannot be {value}. See the algorithm's config in d3rlpy for the "
                        "values that it takes"
                    )
        return self

    def blueprint(self, observation_size: int, actions: spaces.Box | spaces.Discrete, longest: int = 1000) -> Blueprint:
        """`longest` is the number of steps in the longest episode."""
        algorithm = ALGORITHMS[self.algorithm]
        params: dict[str, Any] = {"gamma": self.gamma, **algorithm.params}
        params |= {name: max(1, round(share * self.steps)) for name, share in algorithm.shares_of_training.items()}
        for name, layers in algorithm.layers.items():
            params[name] = {"type": "vector", "params": {"hidden_units": self.hidden or layers}}
            if self.learning_rate and not name.startswith("value"):  # IQL's V shares the critic's optimiser
                params[name.replace("encoder_factory", "learning_rate")] = self.learning_rate
        if algorithm.type == "decision_transformer":
            params["max_timestep"] = longest + 1
        if self.batch_size:
            params["batch_size"] = self.batch_size
        if self.standardise:
            params["observation_scaler"] = {"type": "standard", "params": {}}
        if isinstance(actions, spaces.Box) and ((actions.low != -1) | (actions.high != 1)).any():
            bounds = {"minimum": actions.low.ravel().tolist(), "maximum": actions.high.ravel().tolist()}
            params["action_scaler"] = {"type": "min_max", "params": bounds}
        config = {"type": algorithm.type, "params": params | self.options}
        return {"observation_shape": [observation_size], "action_size": int(spaces.flatdim(actions)), "config": config}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
