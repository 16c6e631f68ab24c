"""The Learner: PPO's minibatch loop. RLlib's own spends more on bookkeeping than on these small networks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numba import njit
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor, nn

from vestige.online.direct_network import DirectNetwork
from vestige.online.loss import ppo_loss, ppo_loss_slopes
from vestige.online.module import FEATURES, VIEW_INDEX
from vestige.online.policies import Categorical

Batch = dict[str, np.ndarray]
Gradients = dict[Tensor, Tensor]


class PPOLearner(TorchLearner):
    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        recipe, module = config.recipe, self.module[module_id]
        self._rng = np.random.default_rng([config.seed, 1])
        # The parameters become views of one vector, so that clipping and Adam are one call each.
        self._parameters = self.get_parameters(module)
        self._vector = nn.Parameter(nn.utils.parameters_to_vector(self._parameters).detach())
        nn.utils.vector_to_parameters(self._vector.detach(), self._parameters)
        self._adam = torch.optim.Adam([self._vector], lr=recipe.learning_rate, fused=True)
        self.register_optimizer(module_id=module_id, optimizer=self._adam, params=[self._vector])

        scope = module if recipe.l2_over == "all" else module.critic
        weights = [layer.weight for layer in scope.modules() if isinstance(layer, nn.Linear)]
        self._penalised = weights[-1:] if recipe.l2_over == "critic-output" else weights
        by_hand = self.device.type == "cpu" and isinstance(module.policy, Categorical)
        self._direct = DirectNetwork(module) if by_hand else None

    def update(self, *, training_data: Any, **kwargs: Any) -> dict[str, Any]:
        """Learn from one round of `ColumnRunner.sample`."""
        gradient_of = self.direct_gradient if self._direct else self.autograd_gradient
        for batch in self.minibatches(training_data.batch):
            self.apply_gradients(self.postprocess_gradients(gradient_of(batch)))
        self._weights_seq_no += 1
        return {}

    def minibatches(self, columns: Batch) -> Iterator[Batch]:
        recipe, columns = self.config.recipe, dict(columns)
        views = torch.from_numpy(columns.pop(Columns.OBS)).to(self.device)
        features = self.module[DEFAULT_MODULE_ID].encoder(views).cpu().numpy()
        for _ in range(recipe.epochs):
            order = self._rng.permutation(len(columns[VIEW_INDEX]))
            for start in range(0, len(order), recipe.minibatch):
                batch = {name: column[order[start : start + recipe.minibatch]] for name, column in columns.items()}
                used, index = _renumber(batch[VIEW_INDEX], len(features))
                yield batch | {FEATURES: features[used], VIEW_INDEX: index}

    def autograd_gradient(self, batch: Batch) -> Gradients:
        """The general path, for GPUs and continuous actions, and the reference for `direct_gradient`."""
        tensors = {name: torch.from_numpy(column).to(self.device) for name, column in batch.items()}
        outputs = self.module[DEFAULT_MODULE_ID].forward_train(tensors)
        loss = self.compute_loss_for_module(
            module_id=DEFAULT_MODULE_ID, config=self.config, batch=tensors, fwd_out=outputs
        )
        return self.compute_gradients({DEFAULT_MODULE_ID: loss})

    def direct_gradient(self, batch: Batch) -> Gradients:
        recipe, network = self.config.recipe, self._direct
        assert network is not None
        network.backward(*ppo_loss_slopes(recipe, batch, *network.forward(batch[FEATURES])))
        if recipe.l2:
            for weight in self._penalised:
                slope = network.slopes[weight]
                slope += 2 * recipe.value_weight * recipe.l2 * weight.detach().numpy()
        return {self._vector: torch.from_numpy(network.gradient)}

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Tensor], fwd_out: dict[str, Tensor]
    ) -> Tensor:
        recipe, module = config.recipe, self.module[module_id]
        policy = module.policy.log_prob_and_entropy(fwd_out[Columns.ACTION_DIST_INPUTS], batch[Columns.ACTIONS])
        values = module.compute_values(batch, fwd_out[Columns.EMBEDDINGS])
        penalty = sum(weight.square().sum() for weight in self._penalised)
        return ppo_loss(recipe, batch, policy[0], policy[1], values) + recipe.value_weight * recipe.l2 * penalty

    def compute_gradients(self, loss_per_module: dict[str, Tensor], **kwargs: Any) -> Gradients:
        gradients = torch.autograd.grad(loss_per_module[DEFAULT_MODULE_ID], self._parameters)
        return {self._vector: torch.cat([gradient.reshape(-1) for gradient in gradients])}

    def postprocess_gradients(self, gradients_dict: Gradients) -> Gradients:
        gradient, limit = gradients_dict[self._vector], self.config.recipe.gradient_clip
        norm = torch.linalg.vector_norm(gradient).item()
        return {self._vector: gradient * (limit / norm) if norm > limit else gradient}

    def apply_gradients(self, gradients_dict: Gradients) -> None:
        self._vector.grad = gradients_dict[self._vector]
        self._adam.step()


@njit(cache=True)
def _renumber(index: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """What `np.unique(index, return_inverse=True)` gives for numbers below `count`, without a sort."""
    present = np.zeros(count, np.bool_)
    present[index] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[index]
