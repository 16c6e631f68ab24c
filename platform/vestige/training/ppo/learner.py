"""The Learner: PPO's minibatch loop. RLlib's own spends more on bookkeeping than on these small networks."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numba import njit
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor, nn

from vestige.agents.agent import Arrays
from vestige.agents.ppo.direct_network import DirectNetwork
from vestige.agents.ppo.module import FEATURES, VIEW_INDEX
from vestige.agents.ppo.policies import Categorical
from vestige.training.adam import vector_step
from vestige.training.ppo.loss import loss_terms, ppo_loss, ppo_loss_grads

Gradients = dict[Tensor, Tensor]
# RMSprop is Adam without momentum, and without the bias correction, which has died away after so many steps.
BETAS = {"adam": (0.9, 0.999), "rmsprop": (0.0, 0.99)}
FIRST_STEP = {"adam": 0.0, "rmsprop": 10_000.0}


class PPOLearner(TorchLearner):
    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        recipe, module = config.recipe, self.module[module_id]
        self.rng = np.random.default_rng([config.whole_seed, 1])
        # The parameters become views of one vector, so that clipping and Adam are one call each.
        self._parameters = self.get_parameters(module)
        self._vector = nn.Parameter(nn.utils.parameters_to_vector(self._parameters).detach())
        nn.utils.vector_to_parameters(self._vector.detach(), self._parameters)
        self._adam = torch.optim.Adam([self._vector], recipe.learning_rate, BETAS[recipe.optimizer], fused=True)
        self.restart_optimizer()
        self.register_optimizer(module_id=module_id, optimizer=self._adam, params=[self._vector])

        self.actor_critic, self.penalised = module, module.penalised()
        self.network = DirectNetwork(module, config.loop.by_row)

    def restart_optimizer(self) -> None:
        moments = {name: torch.zeros_like(self._vector) for name in ("exp_avg", "exp_avg_sq")}
        self._adam.state[self._vector] = {"step": torch.tensor(FIRST_STEP[self.config.recipe.optimizer]), **moments}

    def optimised(self) -> dict[str, Tensor]:
        """The weights as one vector, and Adam's state."""
        return {"weights": self._vector.detach(), **self._adam.state[self._vector]}

    def snapshot(self) -> dict[str, Any]:
        arrays = {name: tensor.numpy().copy() for name, tensor in self.optimised().items()}
        return arrays | {"learner_rng": self.rng.bit_generator.state, "torch_rng": torch.get_rng_state().numpy()}

    def resume(self, state: dict[str, Any]) -> None:
        self._vector.data.copy_(torch.tensor(state["weights"]))
        moments = {name: torch.tensor(state[name]).squeeze() for name in ("step", "exp_avg", "exp_avg_sq")}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": {0: moments}})
        self.rng.bit_generator.state = state["learner_rng"]
        if "torch_rng" in state:  # only a user's own defence draws from it
            torch.set_rng_state(torch.tensor(state["torch_rng"]))
        self._weights_seq_no += 1

    def set_learning_rate(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate

    def update(self, *, training_data: Any, **kwargs: Any) -> dict[str, Any]:
        """Learn from one round of `ColumnRunner.sample`."""
        for gradients in self.config.loop.gradients(self, training_data.batch):
            self.apply_gradients(self.postprocess_gradients(gradients))
        self._weights_seq_no += 1
        return {}

    def losses(self, columns: Arrays) -> dict[str, float]:
        """The terms of PPO's loss on a round, under the weights as they are now."""
        answers = self.network.forward(self.network.encode(columns[Columns.OBS]))
        outputs, values = (torch.from_numpy(rows[columns[VIEW_INDEX]]) for rows in answers)
        batch = self._tensors(columns)
        log_probs, entropy = self.actor_critic.policy.log_prob_and_entropy(outputs, batch[Columns.ACTIONS])
        gain, error = loss_terms(self.config.recipe, batch, log_probs, values)
        return {"policy_loss": -gain.mean().item(), "value_loss": error.mean().item(), "entropy": entropy.mean().item()}

    def minibatches(self, columns: Arrays) -> Iterator[Arrays]:
        recipe, rows = self.config.recipe, len(columns[VIEW_INDEX])
        orders = (self.rng.permutation(rows) for _ in range(recipe.epochs))
        cuts = range(recipe.minibatch, rows, recipe.minibatch)
        return self.batches(columns, (part for order in orders for part in np.split(order, cuts)))

    def batches(self, columns: Arrays, selections: Iterable[np.ndarray]) -> Iterator[Arrays]:
        """Each selection of rows, with the encoded views that it uses."""
        columns = dict(columns)
        features = self.network.encode(columns.pop(Columns.OBS))
        for rows in selections:
            batch = {name: column[rows] for name, column in columns.items()}
            used, index = _renumber(batch[VIEW_INDEX], len(features))
            yield batch | {FEATURES: features.take(used, axis=0), VIEW_INDEX: index}

    def autograd_gradient(self, batch: Arrays) -> Gradients:
        """RLlib's own way, on a batch with OBS in each row. It is the reference for `gradient`."""
        tensors = self._tensors(batch)
        outputs = self.actor_critic.forward_train(tensors)
        loss = self.compute_loss_for_module(
            module_id=DEFAULT_MODULE_ID, config=self.config, batch=tensors, fwd_out=outputs
        )
        return self.compute_gradients({DEFAULT_MODULE_ID: loss})

    def gradient(self, batch: Arrays) -> Gradients:
        self.network.backward(*self.grads(batch, *self.network.forward(batch[FEATURES])))
        return self.network_gradient()

    def grads(self, batch: Arrays, outputs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of the loss in the actor's outputs and in the value, for each of the batch's views."""
        recipe, policy = self.config.recipe, self.actor_critic.policy
        if self.config.defence.release_facts():  # noise on a value shifts its error, as the opposite on its goal does
            noise = self._noise(values[batch[VIEW_INDEX]])
            batch = batch | {name: batch[name] - noise for name in (Columns.VF_PREDS, Columns.VALUE_TARGETS)}
        if isinstance(policy, Categorical):
            return ppo_loss_grads(recipe, batch, outputs, values)
        tensors, leaves = self._tensors(batch), [torch.from_numpy(leaf).requires_grad_() for leaf in (outputs, values)]
        row_outputs, row_values = (leaf[tensors[VIEW_INDEX]] for leaf in leaves)
        log_probs, entropy = policy.log_prob_and_entropy(row_outputs, tensors[Columns.ACTIONS])
        loss = ppo_loss(recipe, tensors, log_probs, entropy, row_values)
        output_grads, value_grads = torch.autograd.grad(loss, leaves)
        return output_grads.numpy(), value_grads.numpy()

    def network_gradient(self) -> Gradients:
        """What the network's last backward pass left, plus the gradient of the L2 term."""
        recipe = self.config.recipe
        if recipe.l2:
            for weight in self.penalised:
                grad = self.network.grads[weight]
                grad += 2 * recipe.value_weight * recipe.l2 * weight.detach().numpy()
        return self.as_gradients(self.network.gradient)

    def as_gradients(self, vector: np.ndarray) -> Gradients:
        return {self._vector: torch.from_numpy(vector.astype(np.float32, copy=False))}

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Tensor], fwd_out: dict[str, Tensor]
    ) -> Tensor:
        recipe, module = config.recipe, self.module[module_id]
        policy = module.policy.log_prob_and_entropy(fwd_out[Columns.ACTION_DIST_INPUTS], batch[Columns.ACTIONS])
        values = module.compute_values(batch, fwd_out[Columns.EMBEDDINGS])
        if config.defence.release_facts():
            values = values + torch.from_numpy(self._noise(values.detach().numpy())).to(values)
        penalty = sum(weight.square().sum() for weight in self.penalised)
        return ppo_loss(recipe, batch, policy[0], policy[1], values) + recipe.value_weight * recipe.l2 * penalty

    def compute_gradients(self, loss_per_module: dict[str, Tensor], **kwargs: Any) -> Gradients:
        gradients = torch.autograd.grad(loss_per_module[DEFAULT_MODULE_ID], self._parameters, materialize_grads=True)
        return {self._vector: torch.cat([gradient.reshape(-1) for gradient in gradients])}

    def postprocess_gradients(self, gradients_dict: Gradients) -> Gradients:
        gradient, limit = gradients_dict[self._vector].numpy(), self.config.recipe.gradient_clip
        norm = math.sqrt(gradient.dot(gradient))
        return self.as_gradients(gradient * (limit / norm)) if norm > limit else gradients_dict

    def apply_gradients(self, gradients_dict: Gradients) -> None:
        vector_step(self._adam, gradients_dict[self._vector].numpy())

    def _noise(self, values: np.ndarray) -> np.ndarray:
        return self.config.defence.values(values, self.rng) - values

    def _tensors(self, batch: Arrays) -> dict[str, Tensor]:
        return {name: torch.from_numpy(column) for name, column in batch.items()}


@njit(cache=True)
def _renumber(index: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """What `np.unique(index, return_inverse=True)` gives for numbers below `count`, without a sort."""
    present = np.zeros(count, np.bool_)
    present[index] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[index]
