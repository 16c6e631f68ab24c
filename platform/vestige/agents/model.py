"""What an agent's format has to give: its outputs for a batch of observations, by role."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from scipy.special import softmax

from vestige.agents.agent import choices_in
from vestige.records.trajectories import Trajectories
from vestige_analysis.errors import UserError

Outputs = dict[str, Any]
LEAST = 1e-8  # of a probability or a spread, before its log is taken


@dataclass(frozen=True)
class Hints:
    """What the user says about an agent, where its file does not."""

    outputs: dict[str, str] = field(default_factory=dict)  # a network's, by role
    frame_stack: int | None = None
    gamma: float | None = None
    rescale_actions: bool | None = None  # from the range −1 to 1 to the task's
    target_return: float | None = None  # of a decision transformer
    only_output: str | None = None  # the role of a network's output, if it has but one and nothing else names it

    @property
    def told(self) -> dict[str, Any]:
        """Their part in a store key. The target return is left out: mostly it only guards the audit."""
        return {name: one for name, one in vars(self).items() if one not in (None, {}) and name != "target_return"}


class Model(ABC):
    """It gives some of these outputs, each with a row for each observation.

    action   what it does. Without this, it draws from its policy, or else takes the action of the best `q`
    policy   probabilities, side by side for MultiDiscrete actions. If continuous, the pair (means, spreads)
    logits   in place of the probabilities. If continuous, the means and then the log spreads
    q        a value for each discrete action
    value    the state's
    state    its memory, which it gets back with the next observations
    imitation  the action that its own model of the log would take, if it has such a model beside its policy
    inputs   what `action_value` needs to know of the observations, if it has a critic of continuous actions
    """

    roles: Mapping[str, str] = {}  # the name of each output, if it is a bare network
    deterministic = False  # whether `action` is known to be the whole of its policy
    takes_masks = False  # whether it reads action masks itself, and can do without them

    @abstractmethod
    def __call__(self, seen: Any, state: Any) -> Outputs: ...

    def initial_state(self, count: int) -> Any:
        return None

    def network(self) -> torch.nn.Module | None:
        """Its weights, if an attack can take gradients in them."""
        return None

    def with_gradients(self, seen: Any) -> Outputs:
        """Its outputs as tensors that depend on its weights."""
        return self(seen, None)

    def with_masks(self, state: Any, allowed: np.ndarray) -> Any:
        """What it is given as its memory when only these actions are allowed."""
        return state

    def observe(self, state: Any, actions: np.ndarray, rewards: np.ndarray) -> Any:
        """The memory once these actions, in the task's units, have been taken."""
        return state

    def action_value(self, inputs: Any, actions: np.ndarray) -> Any:
        raise NotImplementedError

    def on_log(self, trajectories: Trajectories, seen: np.ndarray) -> Outputs | None:
        """The outputs at every logged step, if they depend on what came later in the episode."""
        return None

    def adapt(self, example: Any, actions: spaces.Space, hints: Hints) -> list[str]:
        """Learn what the file left open from a batch of observations. It returns what the user should know of that."""
        if hints.outputs or hints.rescale_actions is not None:
            raise UserError("--output and --rescale-actions go with an exported or a plain network, and this is none")
        return []


def checked_answers(outputs: Outputs, space: Any, count: int, allowed: np.ndarray | None) -> dict[str, np.ndarray]:
    """The answers of an `Agent`. `allowed` masks the discrete actions."""
    answers, width = {}, spaces.flatdim(space)
    if "policy" in outputs or "logits" in outputs:
        answers["probabilities"] = _policy(outputs, space, count, allowed)
    if "q" in outputs:
        if not isinstance(space, spaces.Discrete):
            raise UserError("the agent gives a Q value for each action, but the actions are not discrete")
        q = answers["q_values"] = _checked("q", outputs["q"], count, width)
        if "probabilities" not in answers:  # it acts greedily, and the softmax stands for how sure it is
            answers |= {"actions": q.argmax(1), "probabilities": softmax(q, 1)}
        answers["values"] = q.max(1)
    if "action" in outputs:
        answers["actions"] = _actions(outputs["action"], space, count)
    if "value" in outputs:
        answers["values"] = _checked("value", outputs["value"], count, 1).ravel()
    if not answers.keys() & {"actions", "probabilities"}:
        raise UserError("the agent gives neither actions, a policy nor Q values: name one with --output")
    return answers


def from_unit_box(actions: np.ndarray, space: spaces.Box) -> np.ndarray:
    return space.low + (actions + 1) / 2 * (space.high - space.low)


def to_unit_box(actions: np.ndarray, space: spaces.Box) -> np.ndarray:
    return 2 * (actions.reshape(-1, *space.shape) - space.low) / (space.high - space.low) - 1


def squashed(actions: np.ndarray, space: spaces.Box) -> np.ndarray:
    return from_unit_box(np.tanh(actions), space)


def weights_alone(network: torch.nn.Module) -> list[torch.Tensor]:
    """None of them if it also has buffers that may hold statistics of its training data. RLlib's are single limits."""
    return [] if any(one.numel() > 1 for one in network.buffers()) else [*network.parameters()]


def zero_unused(parameters: Iterable[torch.nn.Parameter], outputs: Outputs) -> None:
    """Whatever the policy's outputs do not depend on is the critic's."""
    weights, parts = [one.requires_grad_() for one in parameters], outputs.get("policy", outputs.get("logits"))
    parts = outputs["action"] if parts is None else parts
    total = torch.stack(parts if isinstance(parts, tuple) else [parts]).sum()
    for weight, gradient in zip(weights, torch.autograd.grad(total, weights, allow_unused=True), strict=True):
        if gradient is None:
            weight.data.zero_()


def _policy(outputs: Outputs, space: Any, count: int, allowed: np.ndarray | None) -> np.ndarray:
    width = spaces.flatdim(space)
    if isinstance(space, spaces.Box):
        if "logits" in outputs:
            return _checked("logits", outputs["logits"], count, 2 * width)
        if not (isinstance(pair := outputs["policy"], tuple) and len(pair) == 2):
            raise UserError("the actions are continuous, so the agent's policy must give (means, spreads)")
        means, spreads = (_checked("policy", part, count, width) for part in pair)
        return np.hstack([means, np.log(spreads.clip(LEAST))])
    if "logits" in outputs:
        logits = np.where(
            True if allowed is None else allowed, _checked("logits", outputs["logits"], count, width), -np.inf
        )
        return np.hstack([softmax(logits[:, part], 1) for part in choices_in(space)])
    odds = _checked("policy", outputs["policy"], count, width)
    if odds.min() < 0 or not all(np.allclose(odds[:, part].sum(1), 1, atol=1e-3) for part in choices_in(space)):
        raise UserError("the agent's policy must give probabilities that sum to 1, not logits")
    return odds


def _actions(given: Any, space: Any, count: int) -> np.ndarray:
    actions = _checked("act", given, count, int(np.prod(space.shape)))
    if isinstance(space, spaces.Box):
        return actions
    actions = actions - space.start
    if (actions % 1).any() or (actions < 0).any() or (actions >= getattr(space, "n", getattr(space, "nvec", 0))).any():
        raise UserError(f"the agent's act gave actions outside {space}, which is the task's action space")
    return actions.astype(int).reshape(count, *space.shape)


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
