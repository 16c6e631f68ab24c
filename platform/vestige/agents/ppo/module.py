"""The RLModule: an actor and a critic."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from vestige.agents.ppo.networks import build_network
from vestige.agents.ppo.policies import policy_for
from vestige.agents.ppo.recipes import Recipe
from vestige.records.tasks import Task

# A minibatch holds encoded distinct observations and each row's index among them, in place of OBS.
FEATURES, VIEW_INDEX = "features", "view_index"


class ActorCritic(TorchRLModule, ValueFunctionAPI):
    @classmethod
    def create(cls, task: Task, recipe: Recipe) -> "ActorCritic":
        config = {"task": task, "recipe": recipe}
        return cls(observation_space=task.observation_space, action_space=task.action_space, model_config=config)

    def setup(self) -> None:
        task, recipe = self.model_config["task"], self.model_config["recipe"]
        self.policy = policy_for(task, recipe)
        self.encoder, self.trunk, self.actor, self.critic = build_network(task, recipe, self.policy.outputs)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        embeddings = self._embed(batch)
        return {Columns.ACTION_DIST_INPUTS: self.actor(embeddings), Columns.EMBEDDINGS: embeddings}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        return self.critic(self._embed(batch) if embeddings is None else embeddings).view(-1)

    def penalised(self) -> list[Tensor]:
        """The weights that the recipe's L2 term covers."""
        covered = self.model_config["recipe"].l2_over
        scope = self if covered == "all" else self.critic
        weights: list[Tensor] = [layer.weight for layer in scope.modules() if isinstance(layer, nn.Linear)]
        return weights[-1:] if covered == "critic-output" else weights

    def _embed(self, batch: dict[str, Any]) -> Tensor:
        return self.trunk(self.encoder(batch[Columns.OBS]))


class BothHeads(nn.Module):
    """From observations to the actor's outputs and the values, as a plain PyTorch module on the same weights."""

    def __init__(self, module: ActorCritic) -> None:
        super().__init__()
        self.encoder, self.trunk, self.actor, self.critic = module.encoder, module.trunk, module.actor, module.critic

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self.trunk(self.encoder(observations))
        return self.actor(embeddings), self.critic(embeddings).view(-1)

    def gradient_of(self, loss: Tensor) -> Tensor:
        """As one vector, with zeros for the weights that are frozen."""
        grads = iter(
            torch.autograd.grad(loss, [one for one in self.parameters() if one.requires_grad], materialize_grads=True)
        )
        return torch.cat([(next(grads) if one.requires_grad else 0 * one).ravel() for one in self.parameters()])
