"""One of Vestige's own PPO agents, as a probe sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from vestige.agents.agent import Agent, Arrays
from vestige.agents.ppo.direct_network import DirectNetwork
from vestige.agents.ppo.module import ActorCritic
from vestige.agents.ppo.policies import Categorical


class PPOAgent(Agent):
    provides, episodes_at_once, shares_answers = ("policy", "value"), 64, True

    def __init__(self, module: ActorCritic, release: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        self.module, self._network, self.policy, self._release = module, DirectNetwork(module), module.policy, release
        self.estimator, discrete = module.model_config["recipe"].returns, isinstance(module.policy, Categorical)
        self.action_space = spaces.Discrete(module.policy.outputs) if discrete else module.action_space

    def answer(self, observations: Any, state: np.ndarray | None = None) -> Arrays:
        logits, values = self._network.forward(self._network.encode(observations))
        return {"logits": logits, "probabilities": self.policy.probabilities(logits), "values": values}

    def released(self, values: np.ndarray) -> np.ndarray:
        return self._release(values)

    def choose(self, answers: Arrays, rng: np.random.Generator, greedy: bool) -> Arrays:
        return {"actions": self.policy.choose(answers["logits"], self.policy.noise(rng, len(answers["logits"])))}

    def for_task(self, actions: np.ndarray) -> np.ndarray:
        return self.policy.for_task(actions)

    def finish(self, steps: Arrays) -> Arrays:
        logits, actions = map(torch.from_numpy, (steps.pop("logits"), steps["actions"]))
        log_probs, _ = self.policy.log_prob_and_entropy(logits, actions)
        smaller = {name: steps[name].astype(np.float32) for name in ("rewards", "rewards_to_go")}
        return steps | smaller | {"actions": self.for_task(steps["actions"]), "log_probs": log_probs.numpy()}
