"""A user's own `vestige.Defence`, as a defence of PPO."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from vestige.agents.agent import Arrays
from vestige.records.record_set import RecordSet
from vestige.records.starts import Starts
from vestige.runtime import parts
from vestige.runtime.plugins import Parameters, Plugin
from vestige.training.ppo.defence import Defence, Defense
from vestige_analysis.errors import UserError
from vestige_analysis.signals import LEVELS

if TYPE_CHECKING:
    from vestige.training.ppo.learner import Gradients, PPOLearner

HOOKS = ("records", "loss", "gradient", "weights", "values")
R = TypeVar("R", bound=RecordSet)


class Hooks:
    """It calls the user's methods, and checks what they give."""

    def __init__(self, name: str, parameters: Parameters) -> None:
        self.plugin = Plugin.find("defence", name, parameters)
        if parts.Defence not in getattr(kind := self.plugin.unbound, "__mro__", ()):
            raise UserError(f"the defence {name} should be a subclass of vestige.Defence")
        if kind.access not in LEVELS[1:]:
            raise UserError(f"the defence {name} has the access {kind.access!r}; choose from {', '.join(LEVELS[1:])}")
        self.access, self.description = kind.access, " ".join((kind.__doc__ or name).split("\n\n")[0].split())
        self.overridden = {hook for hook in HOOKS if getattr(kind, hook) is not getattr(parts.Defence, hook)}
        self.made()

    def made(self) -> parts.Defence:
        with self.plugin.blamed():
            return self.plugin.load()()

    def records(self, members: R, seed: int) -> R:
        with self.plugin.blamed():
            chosen = list(self.made().records(list(members), np.random.default_rng([seed, 2])))
            if not chosen or {*map(type, chosen)} != {type(members[0])}:
                raise UserError("`records` must give a list of one or more records like those that it was given")
        return replace(members, records=chosen) if "records" in self.overridden else members

    def weights(self, made: parts.Defence, weights: Arrays, rng: np.random.Generator) -> Arrays:
        with self.plugin.blamed():
            if (
                changed := made.weights({name: one.copy() for name, one in weights.items()}, rng)
            ).keys() != weights.keys():
                raise UserError("`weights` must give arrays under the same names that it was given")
            return {name: like(array, changed[name], "weights") for name, array in weights.items()}


class OwnDefence(Defence):
    def __init__(self, settings: Defense, parameters: Parameters) -> None:
        super().__init__(settings)
        self._hooks = Hooks(settings.kind, parameters)
        self.access, self.description = self._hooks.access, self._hooks.description
        self.counter_attacks = ("repeat-query",) * ("values" in self._hooks.overridden)

    @cached_property
    def _made(self) -> parts.Defence:
        return self._hooks.made()

    @property
    def changes_training(self) -> bool:
        return bool(self._hooks.overridden)

    @property
    def can_stack(self) -> bool:
        return self._hooks.overridden <= {"records", "weights"}

    def training_facts(self) -> dict[str, Any]:
        return super().training_facts() | ({"code": self._hooks.plugin.identity} if self.changes_training else {})

    def release_facts(self) -> dict[str, Any]:
        return self.training_facts() if "values" in self._hooks.overridden else {}

    def training_records(self, members: Starts, seed: int) -> Starts:
        return self._hooks.records(members, seed)

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        if with_loss := "loss" in self._hooks.overridden:
            columns = columns | {"observations": columns["obs"][columns["view_index"]]}
        for batch in learner.minibatches(columns):
            (gradient,) = (one.numpy() for one in learner.gradient(batch).values())
            with self._hooks.plugin.blamed():
                gradient = gradient + self._of_the_loss(learner, batch) if with_loss else gradient
                gradient = like(gradient, self._made.gradient(gradient, learner.rng), "gradient")
            yield learner.as_gradients(gradient)

    def finish(self, weights: Arrays, rng: np.random.Generator) -> Arrays:
        return self._hooks.weights(self._made, weights, rng)

    def values(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        with self._hooks.plugin.blamed():
            return like(values, self._made.values(values.copy(), rng), "values")

    def _of_the_loss(self, learner: "PPOLearner", batch: Arrays) -> np.ndarray:
        import torch

        from vestige.agents.ppo.module import BothHeads

        given = {
            name: torch.from_numpy(batch[name]) for name in ("observations", "actions", "advantages", "value_targets")
        }
        loss = self._made.loss(network := BothHeads(learner.actor_critic), given)
        if not (isinstance(loss, torch.Tensor) and loss.requires_grad and loss.numel() == 1):
            raise UserError("`loss` must give a tensor of one number that depends on the network")
        return network.gradient_of(loss).numpy()


def like(given: np.ndarray, answer: Any, hook: str) -> np.ndarray:
    if (answer := np.asarray(answer, given.dtype)).shape != given.shape or not np.isfinite(answer).all():
        raise UserError(f"`{hook}` must give finite numbers in the shape that it was given, which is {given.shape}")
    return answer
