"""The fast PPO, as an RLlib algorithm on one core: Vestige runs agents side by side rather than splitting one."""

import copy
from typing import Any, Self

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.tune import Trainable

from vestige.agents.agent import Arrays
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.ppo.recipes import Recipe
from vestige.records.starts import Starts
from vestige.records.tasks import Task
from vestige.runtime.parts import Defence
from vestige.training.ppo.learner import PPOLearner
from vestige.training.ppo.loop import PPOLoop, loop_of
from vestige.training.ppo.runner import ColumnRunner


class PPOConfig(AlgorithmConfig):
    task: Task
    recipe: Recipe
    members: Starts
    whole_seed: int  # RLlib's own `seed` takes only 32 bits of it
    defence = Defence()
    loop = PPOLoop()

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or PPO)
        self.env_runners(env_runner_cls=ColumnRunner, num_env_runners=0)
        self.debugging(log_sys_usage=False)  # its monitor takes 0.6 s to stop
        # The runner hands over finished columns, and each unused connector would walk the call stack as it is built.
        self.learners(add_default_connectors_to_learner_pipeline=False)

    def agent(self, recipe: Recipe, members: Starts, seed: int) -> Self:
        self.task, self.recipe, self.members = (task := members.task), recipe, members
        self.environment(observation_space=task.observation_space, action_space=task.action_space)
        self.rl_module(model_config={"task": task, "recipe": recipe})
        self.whole_seed = seed
        return self.debugging(seed=seed % 2**32)

    def defended(self, defence: Defence) -> Self:
        self.defence, self.loop = defence, loop_of(defence)
        return self

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=ActorCritic)

    def get_default_learner_class(self) -> type:
        return PPOLearner


class Quiet(Algorithm):
    """An algorithm without the part of RLlib's bookkeeping that costs time or leaves files."""

    def setup(self, config: Any) -> None:
        super().setup(config)
        # RLlib turns this on with a seed. On one CPU thread it only costs time.
        torch.use_deterministic_algorithms(False)

    def get_auto_filled_metrics(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """RLlib's adds a deep copy of the config, and so of every member map, to each round's result."""
        return Trainable.get_auto_filled_metrics(self, *args, **kwargs)

    def _setup_logdir(self) -> None:
        """Nothing is logged to disk, so leave no folder in ~/ray_results."""
        self._logdir = ""


class PPO(Quiet):
    @classmethod
    def get_default_config(cls) -> PPOConfig:
        return PPOConfig()

    def setup(self, config: PPOConfig) -> None:
        super().setup(config)
        self.learner = self.learner_group._learner
        self.env_runner.act_with(self.learner.actor_critic)
        self.loop = copy.copy(config.loop)  # it may keep state from round to round
        self.loop.start(self.learner, self.env_runner)

    def sample(self) -> Arrays:
        self._latest = self.loop.sample(self.learner, self.env_runner)
        return self._latest

    def losses(self) -> dict[str, float]:
        """On the latest round, which a defence may have left empty."""
        return self.learner.losses(self._latest) if self._latest else {}

    def training_step(self) -> None:
        self.learner_group.update(batch=self.sample())
        frames = self.loop.frames_per_round(self.config.recipe)
        self.metrics.log_value((ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), frames, reduce="lifetime_sum")

    def finished_weights(self) -> Arrays:
        return self.config.defence.weights(self.env_runner.module.get_state(), self.learner.rng)

    def snapshot(self) -> dict[str, Any]:
        """As arrays and JSON. RLlib's own checkpoints are pickles, and leave the environments out."""
        return self.learner.snapshot() | self.loop.snapshot(self.env_runner)

    def resume(self, state: dict[str, Any], rounds: int) -> None:
        self.learner.resume(state)
        self.loop.resume(self.env_runner, state, rounds)

    def step(self) -> dict[str, Any]:
        result = super().step()
        result[ENV_RUNNER_RESULTS] |= self.env_runner.get_metrics()
        return result
