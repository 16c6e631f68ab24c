"""PPO's update for a stack of agents as one computation, which is how Vestige trains on a GPU.

Each agent still plays its rounds on the CPU, and draws its minibatches from its own generator. Only the shapes are
shared: no number passes from one agent to another.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from vestige.agents.ppo.module import VIEW_INDEX, BothHeads
from vestige.training.ppo.algorithm import PPO
from vestige.training.ppo.learner import BETAS
from vestige.training.ppo.loss import ppo_loss

EPS = 1e-8  # Adam's default, which the learner has too


class Stack:
    """It holds the agents' weights and Adam's moments on the device, a row for each, and hands them back each round."""

    def __init__(self, algorithms: Sequence[PPO], device: str) -> None:
        self.algorithms, self._device, self._recipe = algorithms, device, algorithms[0].config.recipe
        learner = algorithms[0].learner
        self._network, self._policy = (
            copy.deepcopy(BothHeads(learner.actor_critic)).to(device),
            learner.actor_critic.policy,
        )
        self._shapes = {name: weight.shape for name, weight in self._network.named_parameters()}
        self._own = [algorithm.learner.optimised() for algorithm in algorithms]
        self._state = {name: torch.stack([own[name] for own in self._own]).to(device) for name in self._own[0]}
        weights, penalised = [*learner.actor_critic.parameters()], {*learner.penalised}
        self._penalised, self._trained = (
            torch.cat([torch.full((weight.numel(),), float(chosen(weight))) for weight in weights]).to(device)
            for chosen in (penalised.__contains__, lambda one: one.requires_grad)
        )

    def train(self) -> list[list[float]]:
        """One round. For each agent, the returns of the episodes that ended."""
        recipe, rounds = self._recipe, [algorithm.sample() for algorithm in self.algorithms]
        rounds = [one | {Columns.OBS: one[Columns.OBS][one[VIEW_INDEX]]} for one in rounds]
        columns = {name: self._sent([one[name] for one in rounds]) for name in rounds[0] if name != VIEW_INDEX}
        agents = torch.arange(len(rounds), device=self._device)[:, None]
        for _ in range(recipe.epochs):
            orders = self._sent([one.learner.rng.permutation(recipe.frames_per_round) for one in self.algorithms])
            for rows in orders.split(recipe.minibatch, dim=1):
                self._step(self._gradients({name: column[agents, rows] for name, column in columns.items()}))
        self._hand_back()
        return [algorithm.env_runner.get_metrics()["episode_returns"] for algorithm in self.algorithms]

    def _gradients(self, batch: dict[str, Tensor]) -> Tensor:
        recipe, weights = self._recipe, self._state["weights"]
        parts = weights.split([shape.numel() for shape in self._shapes.values()], dim=1)
        leaves = {
            name: part.view(-1, *shape).requires_grad_()
            for (name, shape), part in zip(self._shapes.items(), map(Tensor.detach, parts), strict=True)
        }
        losses = torch.vmap(self._loss)(leaves, batch)
        grads = torch.autograd.grad(losses.sum(), [*leaves.values()], materialize_grads=True)
        gradients = torch.cat([grad.flatten(1) for grad in grads], dim=1) * self._trained
        gradients += 2 * recipe.value_weight * recipe.l2 * self._penalised * weights
        return gradients * (recipe.gradient_clip / gradients.norm(dim=1, keepdim=True)).clamp(max=1)

    def _loss(self, weights: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
        """One agent's."""
        outputs, values = torch.func.functional_call(self._network, weights, (batch[Columns.OBS],))
        log_probs, entropy = self._policy.log_prob_and_entropy(outputs, batch[Columns.ACTIONS])
        return ppo_loss(self._recipe, batch, log_probs, entropy, values)

    def _step(self, gradients: Tensor) -> None:
        """Adam, with a count for each agent, since one may have resumed from a checkpoint."""
        state, count = self._state, self._state["step"].add_(1)[:, None].double()
        betas = BETAS[self._recipe.optimizer]
        state["exp_avg"].lerp_(gradients, 1 - betas[0])
        state["exp_avg_sq"].lerp_(gradients.square(), 1 - betas[1])
        first, second = ((1 - beta**count).float() for beta in betas)
        spreads = (state["exp_avg_sq"] / second).sqrt_().add_(EPS)
        state["weights"] -= self._recipe.learning_rate / first * state["exp_avg"] / spreads

    def _hand_back(self) -> None:
        for name, rows in self._state.items():
            for own, row in zip(self._own, rows.cpu(), strict=True):
                own[name].copy_(row)

    def _sent(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self._device)
