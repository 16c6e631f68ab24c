"""A user's own `vestige.Defence`. It travels to the workers as packed code, and what its methods give is checked."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from vestige.agents.agent import Arrays
from vestige.runtime.parts import Defence
from vestige.runtime.plugins import Parameters, Plugin
from vestige_analysis.errors import UserError
from vestige_analysis.signals import LEVELS


class OwnDefence(Defence):
    def __init__(self, name: str, parameters: Parameters) -> None:
        self._plugin = Plugin.find("defence", name, parameters)
        if Defence not in getattr(kind := self._plugin.unbound, "__mro__", ()):
            raise UserError(f"the defence {name} should be a subclass of vestige.Defence")
        if kind.access not in LEVELS[1:]:
            raise UserError(f"the defence {name} has the access {kind.access!r}; choose from {', '.join(LEVELS[1:])}")
        self.access, self._description = kind.access, " ".join((kind.__doc__ or name).split("\n\n")[0].split())
        self._hooks = Defence.hooks(self._new())
        self.counter_attacks = ("repeat-query",) if "values" in self._hooks else ()

    def hooks(self) -> set[str]:
        return self._hooks

    def describe(self) -> str:
        return self._description

    def changes_training(self) -> bool:
        return bool(self._hooks)

    def training_facts(self) -> dict[str, Any]:
        return super().training_facts() | ({"code": self._plugin.identity} if self._hooks else {})

    def release_facts(self) -> dict[str, Any]:
        return self.training_facts() if "values" in self._hooks else {}

    def training_records(self, members: Any, seed: int) -> Any:
        with self._plugin.blamed():
            chosen = list(self._new().records(list(members), np.random.default_rng([seed, 2])))
            if not chosen or {*map(type, chosen)} != {type(members[0])}:
                raise UserError("`records` must give a list of one or more records like those that it was given")
        return replace(members, records=chosen) if "records" in self._hooks else members

    def loss(self, network: Any, batch: dict[str, Any]) -> Any:
        with self._plugin.blamed():
            loss: Any = self._made.loss(network, batch)
            if not (getattr(loss, "requires_grad", False) and loss.numel() == 1):
                raise UserError("`loss` must give a tensor of one number that depends on the network")
            return loss

    def gradient(self, gradient: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        with self._plugin.blamed():
            return _like(gradient, self._made.gradient(gradient, rng), "gradient")

    def weights(self, weights: Arrays, rng: np.random.Generator) -> Arrays:
        with self._plugin.blamed():
            changed = self._made.weights({name: array.copy() for name, array in weights.items()}, rng)
            if changed.keys() != weights.keys():
                raise UserError("`weights` must give arrays under the same names that it was given")
            return {name: _like(array, changed[name], "weights") for name, array in weights.items()}

    def values(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        with self._plugin.blamed():
            return _like(values, self._made.values(values.copy(), rng), "values")

    @cached_property
    def _made(self) -> Defence:
        return self._new()

    def _new(self) -> Defence:
        with self._plugin.blamed():
            return self._plugin.load()()


def _like(given: np.ndarray, answer: Any, hook: str) -> np.ndarray:
    if (answer := np.asarray(answer, given.dtype)).shape != given.shape or not np.isfinite(answer).all():
        raise UserError(f"`{hook}` must give finite numbers in the shape that it was given, which is {given.shape}")
    return answer
