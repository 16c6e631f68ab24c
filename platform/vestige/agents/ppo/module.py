"""The RLModule: an actor and a critic that run once per distinct observation."""

from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from vestige.agents.ppo.networks import build_network
from vestige.agents.ppo.policies import policy_for
from vestige.agents.ppo.recipes import Recipe
from vestige.records.tasks import Task

# A batch may hold encoded distinct observations and each row's index among them, in place of OBS.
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
        return {Columns.ACTION_DIST_INPUTS: _rows(self.actor(embeddings), batch), Columns.EMBEDDINGS: embeddings}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        return _rows(self.critic(self._embed(batch) if embeddings is None else embeddings).view(-1), batch)

    def _embed(self, batch: dict[str, Any]) -> Tensor:
        return self.trunk(batch[FEATURES] if FEATURES in batch else self.encoder(batch[Columns.OBS]))


def _rows(per_view: Tensor, batch: dict[str, Any]) -> Tensor:
    return per_view.index_select(0, batch[VIEW_INDEX]) if VIEW_INDEX in batch else per_view
