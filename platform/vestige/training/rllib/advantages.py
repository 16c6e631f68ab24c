"""TD, N-step and GAE advantages as a learner connector of RLlib's."""

import copy
from typing import Any, get_args

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.learner import GeneralAdvantageEstimation
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI

from vestige.agents.advantages import Estimator, Kind, standardised
from vestige_analysis.errors import UserError


class Advantages(ConnectorV2):
    """A learner connector that takes the place of PPO's own GAE. The discount and λ are those of the config.

    As in RLlib, a truncated episode is bootstrapped from the critic.

    Args:
        estimator: "td", "n-step" or "gae".
        n_step: The N of "n-step".
        standardise: Whether each batch's advantages are scaled to mean 0 and standard deviation 1, as RLlib's are.

    Example:
        config = Advantages("n-step", n_step=5).add_to(PPOConfig().environment("CartPole-v1"))
    """

    def __init__(self, estimator: Kind = "gae", *, n_step: int = 5, standardise: bool = True, **spaces: Any) -> None:
        super().__init__(**spaces)
        if estimator not in get_args(Kind):
            raise UserError(f"there is no estimator {estimator!r}; choose from {', '.join(get_args(Kind))}")
        if not isinstance(n_step, int) or n_step < 1:
            raise UserError(f"n_step must be a whole number of 1 or more, not {n_step!r}")
        self.estimator, self.n_step, self.standardise = estimator, n_step, standardise
        self._config: PPOConfig | None = None

    def add_to(self, config: PPOConfig) -> PPOConfig:
        """Have the config's learner end its pipeline with this connector. Call it after setting a `learner_class`.

        RLlib's `learner_connector` cannot do that: PPO appends its own GAE afterwards, which would overwrite these.
        """
        if not (isinstance(config, PPOConfig) and config.add_default_connectors_to_learner_pipeline):
            raise UserError("Advantages needs a PPOConfig with RLlib's default learner connectors")
        connector = self

        class Learner(config.learner_class):
            def build(self) -> None:
                super().build()
                own = copy.copy(connector)
                own._config = self.config
                for replaced in GeneralAdvantageEstimation, Advantages:
                    if self._learner_connector[replaced]:
                        self._learner_connector.remove(replaced)
                self._learner_connector.append(own)

        return config.learners(learner_class=Learner)

    def __call__(self, *, rl_module: Any, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        if self._config is None:
            raise UserError("PPO would overwrite these advantages. Add them with Advantages(...).add_to(config)")
        for name, columns in batch.items():
            if isinstance(module := rl_module[name].unwrapped(), ValueFunctionAPI):
                config = self._config.get_config_for_module(name)
                with torch.no_grad():
                    values = module.compute_values(columns)
                columns |= self._columns(
                    Estimator(config.gamma, True, self.estimator, config.lambda_, self.n_step), columns, values
                )
        return batch

    def _columns(self, estimator: Estimator, columns: dict[str, Any], values: torch.Tensor) -> dict[str, torch.Tensor]:
        """RLlib ends each episode with a masked step that holds the last observation, and pads only after that.

        So the entry after a real step holds the next value, also in a recurrent module's rows of steps.
        """
        names = Columns.LOSS_MASK, Columns.REWARDS, Columns.TERMINATEDS, Columns.TRUNCATEDS
        real, rewards, terminated, truncated = (columns[name].cpu().numpy().ravel() for name in names)
        real, terminated, truncated = (flags.astype(bool) for flags in (real, terminated, truncated))
        now = values.cpu().numpy().ravel()
        after = np.roll(now, -1) * estimator.continues(terminated, truncated)
        advantages = np.zeros_like(now)
        advantages[real] = estimator.advantages(rewards[real], now[real], after[real], (terminated | truncated)[real])
        targets = advantages + now
        if self.standardise:
            advantages[real] = standardised(advantages[real])
        found = {Columns.ADVANTAGES: advantages, Columns.VALUE_TARGETS: targets, Columns.VF_PREDS: now}
        return {name: values.new_tensor(column).view(values.shape) for name, column in found.items()}
