"""RLlib's PPO, set to a recipe. Its runners, connectors, minibatches and policy loss are its own."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms import ppo
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, LEARNER_RESULTS
from torch import Tensor

from vestige.agents.agent import Arrays
from vestige.agents.critic_defense import CriticDefense
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.ppo.recipes import Recipe
from vestige.records.starts import Starts
from vestige.runtime.parts import Defence
from vestige.training.ppo.algorithm import Quiet
from vestige.training.ppo.loss import value_errors
from vestige.training.ppo.runner import EPISODE_RETURNS
from vestige.training.rllib.advantages import Advantages
from vestige.training.rllib.environment import OnRecords

LOSSES = "policy_loss", "value_loss", "entropy"
OPTIMIZERS = {"adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}


def rllib_config(recipe: Recipe, members: Starts, seed: int, defence: Defence) -> ppo.PPOConfig:
    module = DefendedActorCritic if defence.release_facts() else ActorCritic
    config = (
        ppo.PPOConfig(RecipePPO)
        .environment(OnRecords, env_config={"records": members, "recipe": recipe}, normalize_actions=False)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=recipe.envs)
        .learners(learner_class=RecipeLearner)
        .rl_module(
            rl_module_spec=RLModuleSpec(module_class=module),
            model_config={"task": members.task, "recipe": recipe, "defence": defence},
        )
        .training(
            train_batch_size_per_learner=recipe.frames_per_round,
            num_epochs=recipe.epochs,
            minibatch_size=recipe.minibatch,
            lr=recipe.learning_rate,
            gamma=recipe.gamma,
            lambda_=recipe.gae_lambda,
            clip_param=recipe.clip,
            entropy_coeff=recipe.entropy_weight,
            grad_clip=recipe.gradient_clip,
            use_kl_loss=False,
            use_critic=False,  # the learner adds the critic's loss
        )
        .debugging(seed=seed % 2**31, log_sys_usage=False)
    )
    return Advantages(recipe.estimator, n_step=recipe.n_step, standardise=recipe.standardise_advantages).add_to(config)


class DefendedActorCritic(CriticDefense, ActorCritic):
    value_range = None

    def released(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.model_config["defence"].values(values, rng)


class RecipeLearner(PPOTorchLearner):
    """RLlib caps the critic's squared error where PPO clips the value, and it has neither L2 nor RMSprop."""

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        weights, recipe = self.get_parameters(self.module[module_id]), config.model_config["recipe"]
        optimizer = OPTIMIZERS[recipe.optimizer](weights)
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=weights, lr_or_lr_schedule=config.lr)

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Tensor], fwd_out: dict[str, Tensor]
    ) -> Tensor:
        module = self.module[module_id].unwrapped()
        recipe, values = module.model_config["recipe"], module.compute_values(batch, fwd_out[Columns.EMBEDDINGS])
        error = value_errors(recipe, batch, values)[batch[Columns.LOSS_MASK]].mean()
        self.metrics.log_value((module_id, "value_loss"), error, window=1)
        penalty = sum(weight.square().sum() for weight in module.penalised())
        of_policy = super().compute_loss_for_module(module_id=module_id, config=config, batch=batch, fwd_out=fwd_out)
        return of_policy + recipe.value_weight * (error + recipe.l2 * penalty)


class RecipePPO(Quiet, ppo.PPO):
    """It offers the trainer what the fast PPO does."""

    def setup(self, config: ppo.PPOConfig) -> None:
        super().setup(config)
        self.learner = self.learner_group._learner

    def step(self) -> dict[str, Any]:
        result = super().step()
        self._losses = {name: float(result[LEARNER_RESULTS][DEFAULT_MODULE_ID][name]) for name in LOSSES}
        returns = self.env_runner.env.unwrapped.call("take_returns")
        result[ENV_RUNNER_RESULTS][EPISODE_RETURNS] = [value for own in returns for value in own]
        return result

    def losses(self) -> dict[str, float]:
        """On the latest minibatch."""
        return self._losses

    def finished_weights(self) -> Arrays:
        weights, rng = self.learner.module[DEFAULT_MODULE_ID].get_state(), np.random.default_rng([self.config.seed, 1])
        return self.config.model_config["defence"].weights(weights, rng)

    def snapshot(self) -> dict[str, Any]:
        """As arrays, since RLlib's own checkpoints are pickles. Like those, it leaves the running episodes out."""
        weights, moments = self.learner.module[DEFAULT_MODULE_ID].get_state(), self.learner.get_optimizer().state_dict()
        return {f"module/{name}": array.copy() for name, array in weights.items()} | {
            f"optimizer/{number}/{name}": tensor.numpy().copy()
            for number, own in moments["state"].items()
            for name, tensor in own.items()
        }

    def resume(self, state: dict[str, Any], rounds: int) -> None:
        weights, moments = Arrays(), dict[int, dict[str, Tensor]]()
        for key, array in state.items():
            part, _, name = key.partition("/")
            if part == "module":
                weights[name] = array
            elif part == "optimizer":
                number, moment = name.split("/")
                tensor = torch.tensor(array)
                moments.setdefault(int(number), {})[moment] = tensor.squeeze() if moment == "step" else tensor
        for module in self.learner.module[DEFAULT_MODULE_ID], self.env_runner.module:
            module.set_state(weights)
        optimizer = self.learner.get_optimizer()
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
