"""An agent that was trained elsewhere, in any format, with its answers checked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces

from vestige.agents.advantages import Estimator
from vestige.agents.agent import Agent, Arrays
from vestige.records.observations import rows_in
from vestige.records.tasks import Task
from vestige.runtime import plugins
from vestige_analysis.errors import UserError

NORM_SUFFIX = ".vecnormalize.pkl"  # of the file beside an export
LEAST = 1e-8  # of a probability or a spread, before its log is taken


@dataclass(eq=False)
class OutsideAgent(Agent):
    format: str
    model: Any  # it has `policy` or `act`, and may have `value`: docs/audit.md has the protocol
    observation_space: Any = None  # where the file says, until `fit` puts the environment's in their place
    action_space: Any = None
    estimator: Estimator = Agent.estimator
    unscale: Callable[[np.ndarray, spaces.Box], np.ndarray] | None = None  # from the policy's actions to the task's
    wrapper: Any = None
    step_limit: int | None = None
    contents: list[str] = field(default_factory=list)  # training data in the file itself
    export: Callable[[Path], None] | None = None  # takes the critic out of `model`, and saves the rest
    unchecked: str | None = None  # why its file cannot show that it is fed as it was in training

    def fit(self, task: Task) -> Self:
        sees, does = task.observation_space, task.action_space
        if (own := self.action_space) is not None and _outline(own) != _outline(does):
            raise UserError(f"the agent's actions are {_outline(own)}, and the environment's {_outline(does)}")
        if (own := self.observation_space) is not None and _outline(own) not in (_outline(sees), _outline(sees, True)):
            raise UserError(
                f"the agent's observations are {_outline(own)}, and the environment's {_outline(sees)}. "
                "If it trained behind wrappers, name them, as in --wrapper minigrid.wrappers:ImgObsWrapper"
            )
        self.observation_space, self.action_space, self._simulated = sees, does, bool(task.family)
        self.provides = ["policy" if hasattr(self.model, "policy") else "action"]
        self.provides += ["value"] * hasattr(self.model, "value")
        self.shares_answers = self._simulated and "policy" in self.provides  # `act` may sample
        return self

    def answer(self, observations: Any, state: np.ndarray | None = None) -> Arrays:
        count, width = rows_in(observations), spaces.flatdim(self.action_space)
        seen = observations.reshape(count, *self.observation_space.shape) if self._simulated else observations
        discrete = isinstance(self.action_space, spaces.Discrete)
        if "action" in self.provides:
            actions = _checked("act", self._call("act", seen), count, 1 if discrete else width)
            if discrete and not np.isin(actions := actions.ravel() - self.action_space.start, range(width)).all():
                raise UserError(f"the agent's act gave actions outside {self.action_space}")
            answers = {"actions": actions.astype(int) if discrete else actions}
        elif discrete:
            answers = {"probabilities": (odds := _checked("policy", self._call("policy", seen), count, width))}
            if odds.min() < 0 or not np.allclose(odds.sum(1), 1, atol=1e-3):
                raise UserError("the agent's policy must give probabilities that sum to 1, not logits")
        else:
            if not (isinstance(pair := self._call("policy", seen), tuple) and len(pair) == 2):
                raise UserError("the actions are continuous, so the agent's policy must give (means, spreads)")
            means, spreads = (_checked("policy", part, count, width) for part in pair)
            answers = {"probabilities": np.hstack([means, np.log(spreads.clip(LEAST))])}
        if "value" in self.provides:
            answers["values"] = _checked("value", self._call("value", seen), count, 1).ravel()
        return answers

    def for_task(self, actions: np.ndarray) -> np.ndarray:
        if self.unscale and isinstance(self.action_space, spaces.Box):
            return self.unscale(actions.reshape(-1, *self.action_space.shape), self.action_space)
        return actions

    @torch.no_grad()
    def _call(self, name: str, seen: Any) -> Any:
        try:
            return getattr(self.model, name)(seen)
        except Exception as error:
            raise UserError(f"the agent's {name} failed on the observations: {plugins.describe(error)}") from error


def from_unit_box(actions: np.ndarray, space: spaces.Box) -> np.ndarray:
    return space.low + (actions + 1) / 2 * (space.high - space.low)


def zero_unused(parameters: Iterable[torch.nn.Parameter], outputs: Any) -> None:
    """Whatever the policy's outputs do not depend on is the critic's."""
    weights = [one.requires_grad_() for one in parameters]
    total = torch.stack(outputs if isinstance(outputs, tuple) else [outputs]).sum()
    for weight, gradient in zip(weights, torch.autograd.grad(total, weights, allow_unused=True), strict=True):
        if gradient is None:
            weight.data.zero_()


def _checked(name: str, answer: Any, count: int, width: int) -> np.ndarray:
    try:
        array = np.asarray(answer, np.float32)
    except (TypeError, ValueError):
        raise UserError(f"the agent's {name} must give an array of numbers, not {type(answer).__name__}") from None
    if array.shape[:1] != (count,) or array.size != count * width:
        raise UserError(f"the agent's {name} gave the shape {array.shape} for {count} observations, not {count, width}")
    if not np.isfinite(array).all():
        raise UserError(f"the agent's {name} gave numbers that are not finite")
    return array.reshape(count, width)


def _outline(space: spaces.Space, channels_first: bool = False) -> str:
    if isinstance(space, spaces.Dict):
        return "a dict of " + ", ".join(f"{key}: {_outline(part, channels_first)}" for key, part in space.items())
    if isinstance(space, spaces.Discrete):
        return f"discrete, {space.n} of them"
    if isinstance(space, spaces.Box):  # Stable-Baselines3 turns pictures round by itself
        shape = space.shape[2:] + space.shape[:2] if channels_first and len(space.shape) == 3 else space.shape
        return f"continuous, of shape {shape}"
    return type(space).__name__ + str(space.shape or "")
