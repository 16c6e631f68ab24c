"""PPO's loss, and its gradients worked out by hand for discrete actions."""

from collections.abc import Mapping

import numpy as np
import torch
from numba import njit
from ray.rllib.core.columns import Columns
from torch import Tensor

from vestige.agents.ppo.module import VIEW_INDEX
from vestige.agents.ppo.recipes import Recipe


def ppo_loss(recipe: Recipe, batch: Mapping[str, Tensor], log_probs: Tensor, entropy: Tensor, values: Tensor) -> Tensor:
    gain, error = loss_terms(recipe, batch, log_probs, values)
    return (recipe.value_weight * error - gain - recipe.entropy_weight * entropy).mean()


def loss_terms(recipe: Recipe, batch: Mapping[str, Tensor], log_probs: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, the policy's clipped gain and the critic's squared error."""
    ratio, advantage = (log_probs - batch[Columns.ACTION_LOGP]).exp(), batch[Columns.ADVANTAGES]
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - recipe.clip, 1 + recipe.clip) * advantage)
    return gain, value_errors(recipe, batch, values)


def value_errors(recipe: Recipe, batch: Mapping[str, Tensor], values: Tensor) -> Tensor:
    goal, before = batch[Columns.VALUE_TARGETS], batch[Columns.VF_PREDS]
    error = (values - goal).square()
    if recipe.value_clip is not None:  # PPO's form. RLlib's `vf_clip_param` caps the squared error instead
        clipped = values.clamp(before - recipe.value_clip, before + recipe.value_clip)
        error = torch.maximum(error, (clipped - goal).square())
    return error


def ppo_loss_grads(
    recipe: Recipe, batch: Mapping[str, np.ndarray], logits: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `ppo_loss` in the logits and in the value of each distinct view."""
    index, value_clip = batch[VIEW_INDEX], recipe.value_clip or np.inf
    policy = batch[Columns.ACTIONS], batch[Columns.ACTION_LOGP], batch[Columns.ADVANTAGES]
    critic = batch[Columns.VF_PREDS], batch[Columns.VALUE_TARGETS]
    by_logit = _logit_grads(logits, index, *policy, recipe.clip, recipe.entropy_weight)
    return by_logit, _value_grads(values, index, *critic, value_clip, recipe.value_weight)


@njit(cache=True)
def _logit_grads(
    logits: np.ndarray,
    index: np.ndarray,
    actions: np.ndarray,
    log_probs_before: np.ndarray,
    advantages: np.ndarray,
    clip: float,
    entropy_weight: float,
) -> np.ndarray:
    views, choices = logits.shape
    log_probs, probs, entropy = np.empty_like(logits), np.empty_like(logits), np.zeros(views)
    for view in range(views):
        top, total = logits[view, 0], np.float32(0)
        for choice in range(choices):
            top = max(top, logits[view, choice])
        for choice in range(choices):
            probs[view, choice] = np.exp(logits[view, choice] - top)
            total += probs[view, choice]
        log_total = np.log(total)
        for choice in range(choices):
            probs[view, choice] /= total
            log_probs[view, choice] = logits[view, choice] - top - log_total
            entropy[view] -= probs[view, choice] * log_probs[view, choice]
    grads = np.zeros_like(logits)
    for row, view in enumerate(index):
        ratio = np.exp(log_probs[view, actions[row]] - log_probs_before[row])
        clipped = ratio > 1 + clip if advantages[row] > 0 else ratio < 1 - clip
        gain = 0.0 if clipped else ratio * advantages[row]
        for choice in range(choices):
            # d log p(a) / d logit_c = [c = a] − p_c, and d entropy / d logit_c = −p_c·(log p_c + entropy)
            bonus = entropy_weight * (log_probs[view, choice] + entropy[view])
            grads[view, choice] += (probs[view, choice] * (gain + bonus) - gain * (choice == actions[row])) / len(index)
    return grads


@njit(cache=True)
def _value_grads(
    values: np.ndarray, index: np.ndarray, before: np.ndarray, goals: np.ndarray, clip: float, weight: float
) -> np.ndarray:
    grads = np.zeros_like(values)
    for row, view in enumerate(index):
        clipped = min(max(values[view], before[row] - clip), before[row] + clip)
        error = np.float64(values[view]) - goals[row]
        if abs(error) >= abs(clipped - goals[row]):
            grads[view] += 2 * weight * error / len(index)
    return grads
