"""Stock RLlib and Stable-Baselines3 PPO on stock MiniGrid, set to a recipe as closely as each allows.

Both get the paper's network as its authors' trainer writes it, with `nn.Conv2d`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import torch
from ray.rllib.algorithms import ppo
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

from vestige.agents.ppo.recipes import Recipe
from vestige.records.starts import Start
from vestige.records.tasks import Task

Round = Callable[[], list[float]]  # trains for one round, and gives the returns of the episodes that ended
RETURNS: list[float] = []  # a global, because RLlib copies whatever its config holds


class OnMembers(gym.Wrapper):
    """Resets to a random member map, and notes each episode's return."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config["task"].make())
        self.seeds = config["seeds"]
        self.observation_space = gym.spaces.Box(0, 10, (7, 7, 3))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        view, info = self.env.reset(seed=self.seeds[int(torch.randint(len(self.seeds), ()))])
        return view.astype("float32"), info

    def step(self, action: Any) -> tuple:
        view, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            RETURNS.append(float(reward))  # MiniGrid rewards only the last step
        return view.astype("float32"), reward, terminated or truncated, False, info  # time-outs are terminal


class Trunk(BaseFeaturesExtractor):
    def __init__(self, observation_space: gym.Space) -> None:
        super().__init__(observation_space, features_dim=64)
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 16, 2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 2), nn.ReLU(), nn.Flatten()),
        )

    def forward(self, views: Tensor) -> Tensor:
        return self.layers(views.permute(0, 3, 1, 2))


class StockModule(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        self.trunk = Trunk(self.observation_space)
        self.actor = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, self.action_space.n))
        self.critic = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))
        for layer in *self.actor[::2], *self.critic[::2]:
            layer.weight.data = nn.functional.normalize(torch.randn_like(layer.weight))
            nn.init.zeros_(layer.bias)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        return {Columns.ACTION_DIST_INPUTS: self.actor(self.trunk(batch[Columns.OBS]))}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        embeddings = self.trunk(batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: self.actor(embeddings), Columns.EMBEDDINGS: embeddings}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        return self.critic(self.trunk(batch[Columns.OBS]) if embeddings is None else embeddings).squeeze(-1)


class StockPPO(ppo.PPO):
    def _setup_logdir(self) -> None:
        self._logdir = ""  # the only change: no folder in ~/ray_results


def rllib(task: Task, recipe: Recipe, members: Sequence[Start], seed: int) -> Round:
    config = (
        ppo.PPOConfig(StockPPO)
        .environment(OnMembers, env_config={"task": task, "seeds": [record.seed for record in members]})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=recipe.envs)
        .rl_module(rl_module_spec=RLModuleSpec(module_class=StockModule))
        .training(
            train_batch_size_per_learner=recipe.frames_per_round,
            num_epochs=recipe.epochs,
            minibatch_size=recipe.minibatch,
            lr=recipe.learning_rate,
            gamma=recipe.gamma,
            lambda_=recipe.gae_lambda,
            clip_param=recipe.clip,
            vf_loss_coeff=recipe.value_weight,
            entropy_coeff=recipe.entropy_weight,
            grad_clip=recipe.gradient_clip,
            use_kl_loss=False,
        )
        .debugging(seed=seed, log_sys_usage=False)
    )
    return _with_returns(config.build_algo().train)


def sb3(task: Task, recipe: Recipe, members: Sequence[Start], seed: int) -> Round:
    config = {"task": task, "seeds": [record.seed for record in members]}
    model = PPO(
        "MlpPolicy",
        DummyVecEnv([lambda: OnMembers(config)] * recipe.envs),
        n_steps=recipe.frames_per_round // recipe.envs,
        n_epochs=recipe.epochs,
        batch_size=recipe.minibatch,
        learning_rate=recipe.learning_rate,
        gamma=recipe.gamma,
        gae_lambda=recipe.gae_lambda,
        clip_range=recipe.clip,
        clip_range_vf=recipe.value_clip,
        normalize_advantage=recipe.standardise_advantages,
        vf_coef=recipe.value_weight,
        ent_coef=recipe.entropy_weight,
        max_grad_norm=recipe.gradient_clip,
        policy_kwargs={"features_extractor_class": Trunk, "net_arch": [64]},
        seed=seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    return _with_returns(lambda: model.learn(recipe.frames_per_round, reset_num_timesteps=False))


def _with_returns(train: Callable[[], Any]) -> Round:
    def one_round() -> list[float]:
        RETURNS.clear()
        train()
        return list(RETURNS)

    return one_round
