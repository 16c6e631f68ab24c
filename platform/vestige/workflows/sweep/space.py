"""A sweep's settings, and the trials that they give."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from pydantic import Field, field_validator
from ray import tune
from ray.tune.search.variant_generator import generate_variants

from vestige.runtime.settings import Count, Number, Section, Study, Whole, merged, validated
from vestige.workflows.studies import Layers
from vestige_analysis.errors import UserError

MAX_TRIALS = 10_000
DISTRIBUTIONS = ("grid", "choice", "uniform", "loguniform", "randint")
FRESH = 1_000_000  # confirming seeds start this far on, so that more repetitions never reach them
REPETITION, SETTING = "repetition", "setting"
Parameters = dict[str, Any]


class Settings(Section):
    space: dict[str, Any]
    """For each key of the study that varies, a list of values or a distribution."""
    samples: Count = Field(1, le=MAX_TRIALS)
    """How many times the distributions are drawn from, or how many settings a searcher proposes."""
    repetitions: Count = Field(1, le=1000)
    """How many seeds each setting runs with. A sweep has at most 10,000 trials in all."""
    tolerated_loss: Number | None = Field(None, ge=0, le=1)
    """The share of the return that the best setting may lose. Without it, no setting is named the best."""
    confirmations: Whole = Field(3, le=1000)
    """On how many fresh seeds the best setting is run again."""
    method: str = "trajdeleter"
    """In an unlearning study, the method by which settings are judged."""
    searcher: str | None = None
    """What proposes the settings: `optuna`, the name of another searcher of Ray Tune, or a `module:function` that
    returns one."""
    scheduler: str | None = None
    """What stops poor settings before their last repetition: `asha`, `median`, or a `module:function` that returns a
    scheduler of Ray Tune."""
    concurrent: Count | None = Field(None, le=1000)
    """How many trials run at a time. Without it, that is a third of the cores, from 2 to 32."""

    @field_validator("space")
    @classmethod
    def _by_dotted_key(cls, space: dict[str, Any]) -> dict[str, Any]:
        if not (leaves := _leaves(space)):
            raise ValueError("it names no key. Give one with its values, such as sweep.space.shadows=[2, 4]")
        if fixed := [key for key in leaves if key in ("study", "device", "workers", "checkpoint_seconds")]:
            raise ValueError(f"{fixed[0]} cannot vary, since the trials share their workers and their report")
        return leaves


class Sweep(Section):
    sweep: Settings


def _leaves(space: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    for name, given in space.items():
        key = prefix + name
        if isinstance(given, Mapping) and given and not given.keys() & set(DISTRIBUTIONS):
            leaves |= _leaves(given, f"{key}.")
            continue
        written = given if isinstance(given, Mapping) else {"grid": given}
        if len(written) != 1 or not isinstance(values := next(iter(written.values())), list) or not values:
            raise ValueError(f"{key} should be a list, or one of {', '.join(DISTRIBUTIONS[1:])} with a list")
        (kind,) = written
        leaves[key] = {kind: values if kind in ("grid", "choice") else _bounds(key, kind, values)}
    return leaves


def _bounds(key: str, kind: str, values: list[Any]) -> list[float]:
    try:
        low, high = map(float, values)  # YAML reads 1e-3 as text
    except (TypeError, ValueError):
        low = high = 0
    if not (0 if kind == "loguniform" else -math.inf) < low < high < math.inf:
        raise ValueError(f"{key}: {kind} needs [low, high] with {'0 < ' * (kind == 'loguniform')}low < high")
    return [int(low), int(high)] if kind == "randint" else [low, high]


@dataclass(frozen=True)
class Space:
    settings: Settings
    base: Layers
    shared: Study
    seeds: list[int]  # one for each repetition
    written: dict[str, Any]

    @classmethod
    def of(cls, layers: Layers) -> "Space":
        whole = merged(*layers)
        if "sweep" not in whole:
            raise UserError("a sweep needs keys under sweep.space, such as --set 'sweep.space.shadows=[2, 4]'")
        settings = validated(Sweep, {"sweep": whole["sweep"]}).sweep
        shared = validated(Study, {key: whole[key] for key in Study.model_fields if key in whole})
        seeds, space = [shared.seed + number for number in range(settings.repetitions)], dict(settings.space)
        if listed := space.pop("seed", None):  # seeds are repetitions, and are never published
            if "grid" not in listed or settings.repetitions > 1:
                raise UserError("sweep.space.seed must be a list, and takes the place of sweep.repetitions")
            seeds = list(dict.fromkeys(validated(Study, {"seed": seed}).seed for seed in listed["grid"]))
        if settings.scheduler and len(seeds) < 2:
            raise UserError(
                "sweep.scheduler stops a setting before its last repetition: set sweep.repetitions to 2 or more"
            )
        if settings.searcher and (settings.samples < 2 or not space):
            raise UserError("sweep.searcher proposes as many settings as sweep.samples says: set that to 2 or more")
        if settings.searcher:  # a list is then a choice
            space = {
                key: {"choice": dimension["grid"]} if "grid" in dimension else dimension
                for key, dimension in space.items()
            }
        grids = [len(dimension["grid"]) for dimension in space.values() if "grid" in dimension]
        samples = settings.samples if len(grids) < len(space) else 1
        if (trials := math.prod(grids) * samples * len(seeds)) > MAX_TRIALS:
            raise UserError(
                f"the sweep has {trials:,} trials, over the limit of {MAX_TRIALS:,}. Use fewer values, samples or "
                "repetitions"
            )
        base = Layers(*({key: value for key, value in layer.items() if key != "sweep"} for layer in layers))
        settings = settings.model_copy(update={"space": space, "samples": samples})
        return cls(settings, base, shared, seeds, whole["sweep"])

    @property
    def searched(self) -> bool:
        return bool(self.settings.searcher)

    def for_tune(self) -> dict[str, Any]:
        """A searcher chooses among the places in a list, since its items may be of any type."""
        if not self.searched:
            return {SETTING: tune.grid_search([*self._by_identity])}
        lists = {
            key: tune.choice([*range(len(dimension["choice"]))])
            for key, dimension in self.settings.space.items()
            if "choice" in dimension
        }
        return {key: lists.get(key, domain) for key, domain in self._domains().items() if key != REPETITION}

    def proposed(self, config: Parameters) -> Parameters:
        """The setting that one of Tune's trials stands for."""
        if not self.searched:
            return {key: value for key, value in self._by_identity[config[SETTING]].items() if key != REPETITION}
        return {
            key: dimension["choice"][config[key]] if "choice" in dimension else config[key]
            for key, dimension in self.settings.space.items()
        }

    @cached_property
    def _by_identity(self) -> dict[str, Parameters]:
        return {identity({key: config[key] for key in self.settings.space}): config for config in self.trials()}

    def _domains(self) -> dict[str, Any]:
        def domain(kind: str, values: list[Any]) -> Any:
            if kind in ("grid", "choice"):
                return (tune.grid_search if kind == "grid" else tune.choice)(values)
            return tune.randint(values[0], values[1] + 1) if kind == "randint" else getattr(tune, kind)(*values)

        space = {key: domain(*next(iter(dimension.items()))) for key, dimension in self.settings.space.items()}
        return space | {REPETITION: tune.grid_search(list(range(len(self.seeds))))}

    def rng(self) -> np.random.Generator:
        """Not from the seed, which published values would give away. More samples begin with the same ones."""
        return np.random.default_rng(0)

    def trials(self) -> list[Parameters]:
        """Each setting with each repetition. With a searcher, these are only examples of what it may propose."""
        rng, space = self.rng(), self._domains()
        variants = partial(generate_variants, space, constant_grid_search=True, random_state=rng)
        drawn = [config for _ in range(self.settings.samples) for _, config in variants()]
        return list({identity(config): config for config in drawn}.values())

    def confirming(self, config: Parameters) -> "Space":
        """One setting, on fresh seeds."""
        space = {key: {"grid": [config[key]]} for key in self.settings.space}
        seeds = [max(self.seeds) // FRESH * FRESH + FRESH + number for number in range(self.settings.confirmations)]
        plain = {"space": space, "samples": 1, "searcher": None, "scheduler": None}
        return replace(self, settings=self.settings.model_copy(update=plain), seeds=seeds)

    def layers(self, config: Parameters) -> Layers:
        own = {key: config[key] for key in self.settings.space} | {"seed": self.seeds[config[REPETITION]]}
        return self.base._replace(user=merged(self.base.user, own))

    def published(self, config: Parameters) -> Parameters:
        """A path may name someone, so a dataset goes by its place in the list."""
        parameters = {key: config[key] for key in self.settings.space}
        if sources := self.settings.space.get("data.source"):
            parameters["data.source"] = f"dataset {next(iter(sources.values())).index(config['data.source']) + 1}"
        return parameters


def identity(config: Parameters) -> str:
    return json.dumps(config, sort_keys=True, default=str)
