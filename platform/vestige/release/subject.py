"""An agent of any format behind one face, with its answers checked."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vestige import plugins
from vestige_analysis.errors import UserError

Arrays = dict[str, np.ndarray]
NORM_SUFFIX = ".vecnormalize.pkl"  # of the file beside an export
LEAST = 1e-8  # of a probability or a spread, before its log is taken


@dataclass(eq=False)
class Subject:
    """`agent` has `policy` or `act`, and may have `value`: docs/audit.md has the protocol."""

    format: str
    agent: Any
    sees: Any = None  # where the file says, until `fit` puts the environment's in their place
    does: Any = None
    gamma: float = 0.99
    bootstraps: bool = False  # its critic takes a time-out for a pause, not an end
    unscale: Callable[[np.ndarray, spaces.Box], np.ndarray] | None = None  # from the policy's actions to the task's
    wrapper: Any = None
    step_limit: int | None = None
    contents: list[str] = field(default_factory=list)  # training data in the file itself
    export: Callable[[Path], None] | None = None  # takes the critic out of `agent`, and saves the rest

    @property
    def repeats_itself(self) -> bool:
        """`act` may sample, so equal observations cannot share its answer."""
        return hasattr(self.agent, "policy")

    def fit(self, sees: spaces.Space, does: spaces.Space) -> None:
        if self.does is not None and _outline(self.does) != _outline(does):
            raise UserError(f"the agent's actions are {_outline(self.does)}, and the environment's {_outline(does)}")
        if self.sees is not None and _outline(self.sees) not in (_outline(sees), _outline(sees, channels_first=True)):
            raise UserError(
                f"the agent's observations are {_outline(self.sees)}, and the environment's {_outline(sees)}. "
                "If it trained behind wrappers, name them, as in --wrapper minigrid.wrappers:ImgObsWrapper"
            )
        self.sees, self.does = sees, does

    def shaped(self, views: np.ndarray) -> np.ndarray:
        return views.reshape(len(views), *self.sees.shape)

    def ask(self, seen: Any) -> Arrays:
        count, discrete = len(next(iter(seen.values())) if isinstance(seen, Mapping) else seen), self._discrete
        width = spaces.flatdim(self.does)
        if not self.repeats_itself:
            actions = _checked("act", self._call("act", seen), count, 1 if discrete else width)
            if discrete and not np.isin(actions := actions.ravel() - self.does.start, range(width)).all():
                raise UserError(f"the agent's act gave actions outside {self.does}")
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
        if hasattr(self.agent, "value"):
            answers["values"] = _checked("value", self._call("value", seen), count, 1).ravel()
        return answers

    def choose(self, answers: Arrays, rng: np.random.Generator, greedy: bool) -> Arrays:
        if (outputs := answers.get("probabilities")) is None:
            return {}
        if self._discrete:
            logs = np.log(outputs, out=np.full_like(outputs, -np.inf), where=outputs > 0)
            actions = (logs + (not greedy) * rng.gumbel(size=logs.shape)).argmax(1)
            return {"actions": actions, "log_probs": logs[np.arange(len(logs)), actions]}
        means, logs = np.split(outputs, 2, axis=1)
        draws = (not greedy) * rng.standard_normal(means.shape, np.float32)
        return {"actions": means + np.exp(logs) * draws, "log_probs": -(draws**2 / 2 + logs).sum(1)}

    def for_env(self, actions: np.ndarray) -> np.ndarray:
        if self._discrete:
            return actions + self.does.start
        actions = actions.reshape(-1, *self.does.shape)
        actions = self.unscale(actions, self.does) if self.unscale else actions
        return actions.clip(self.does.low, self.does.high).astype(self.does.dtype)

    @property
    def _discrete(self) -> bool:
        return isinstance(self.does, spaces.Discrete)

    @torch.no_grad()
    def _call(self, name: str, seen: Any) -> Any:
        try:
            return getattr(self.agent, name)(seen)
        except Exception as error:
            raise UserError(f"the agent's {name} failed on the observations: {plugins.describe(error)}") from error


def from_unit_box(actions: np.ndarray, space: spaces.Box) -> np.ndarray:
    return space.low + (actions + 1) / 2 * (space.high - space.low)


def zero_unused(parameters: Iterable[torch.nn.Parameter], outputs: Any) -> None:
    """Whatever the policy's outputs do not depend on is the critic's."""
    weights = [one.requires_grad_() for one in parameters]
    total = torch.stack(outputs if isinstance(outputs, tuple) else [outputs]).sum()
    for weight, slope in zip(weights, torch.autograd.grad(total, weights, allow_unused=True), strict=True):
        if slope is None:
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
