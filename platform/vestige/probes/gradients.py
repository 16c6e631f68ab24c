"""Signals from the weights of any PyTorch agent: the gradient that each record's steps would give.

At the end of training the members' gradients are small, and cancel one another. white_box.py can say more of
Vestige's own PPO agents, whose loss is known.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vestige.agents.agent import Arrays
from vestige.agents.model import Outputs
from vestige.agents.outside import OutsideAgent
from vestige.records.trajectories import Trajectory

TINY = 1e-12


def gradient_signals(agent: OutsideAgent, episodes: Sequence[Trajectory], with_gradients: bool) -> Arrays:
    """`episodes` holds one for each record: the logged one, or one that the agent played."""
    named = agent.parameters()
    weights = [weight.requires_grad_() for weight in named.values()]

    def gradient(episode: Trajectory) -> torch.Tensor:
        parts = torch.autograd.grad(_loss(agent, episode), weights, materialize_grads=True)
        return torch.cat([part.ravel() for part in parts]).nan_to_num()

    # Each is worked out twice, so that they need not all be held at once.
    total, rows, gradients = sum(map(gradient, episodes)), [], []
    for own in map(gradient, episodes):
        rows.append([np.log(own.norm().item() + TINY), torch.cosine_similarity(own, total - own, 0, TINY).item()])
        gradients += [own.numpy()] if with_gradients else []
    found = dict(zip(("white_box.gradient_norm", "white_box.alignment"), np.nan_to_num(rows).T, strict=True))
    return found | ({"gradients": np.array(gradients)} if with_gradients else {})


def _loss(agent: OutsideAgent, episode: Trajectory) -> torch.Tensor:
    """How badly the policy imitates the episode's actions, plus the critic's squared TD error."""
    steps, seen = episode.transitions, episode.observations.reshape(len(episode.observations), -1)
    outputs = agent.with_gradients(seen)
    actions = torch.tensor(episode.actions[:steps])
    loss, values = _imitation(outputs, actions, agent.action_space), outputs.get("value")
    if "q" in outputs:
        taken, values = outputs["q"][:steps].gather(1, actions.long()).ravel(), outputs["q"].max(1).values
    elif values is not None:
        taken = values.ravel()[:steps]
    else:
        return loss
    following = torch.cat([values.ravel().detach()[1:], torch.zeros(1)])[:steps].clone()
    following[-1] *= not episode.terminated
    goals = torch.tensor(episode.rewards[:steps]) + agent.estimator.gamma * following
    return loss + (taken - goals).square().mean()


def _imitation(outputs: Outputs, actions: torch.Tensor, space: Any) -> torch.Tensor:
    steps, width = actions.shape
    chosen = next(outputs[role] for role in ("logits", "policy", "q", "action") if role in outputs)
    if isinstance(space, spaces.Box):
        means = chosen[0] if isinstance(chosen, tuple) else chosen
        return (means.reshape(len(means), -1)[:steps, :width] - actions).square().mean()
    logits = (chosen + TINY).log() if "policy" in outputs and "logits" not in outputs else chosen
    sizes = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else [logits.shape[1]]
    each = zip(logits[:steps].split(sizes, 1), actions.long().T, strict=True)
    losses = [torch.nn.functional.cross_entropy(own, taken.clamp(max=own.shape[1] - 1)) for own, taken in each]
    return torch.stack(losses).sum()
