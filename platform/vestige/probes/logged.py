"""An agent's signals on logged trajectories. Each counts as one rollout, with the log's own actions and rewards."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from vestige.agents.advantages import Estimator
from vestige.agents.agent import Agent, Arrays
from vestige.records.trajectories import Trajectories
from vestige.records.views import view_hashes
from vestige_analysis.signals import Signals

OF_THE_POLICY = ("action-fit", "imitator-fit")
CHUNK = 1024  # rows that an agent is asked about at once: BCQ and BEAR weigh 100 candidates for each
LEAST = 1e-6


def step_answers(agent: Agent, trajectories: Trajectories, choices: int) -> Arrays:
    """What the agent answers at every logged step. `choices` counts the discrete actions, which come one-hot."""
    states = trajectories.steps("observations")
    chunks = [agent.answer(states[first : first + CHUNK]) for first in range(0, len(states), CHUNK)]
    answers = {name: np.concatenate([chunk[name] for chunk in chunks]).astype(float) for name in chunks[0]}
    if "q_values" in answers:
        answers["probabilities"] = softmax(answers.pop("q_values"), axis=1)
    return answers | {"actions": one_hot(answers["actions"], choices)}


def one_hot(actions: np.ndarray, choices: int) -> np.ndarray:
    return np.eye(choices)[actions.ravel().astype(int)] if choices else actions


def log_signals(trajectories: Trajectories, choices: int, gamma: float) -> Signals:
    """The fields that are the same for every agent."""
    lengths, actions = trajectories.lengths, trajectories.steps("actions")
    rewards = trajectories.steps("rewards").ravel()
    last, nothing = np.isin(np.arange(len(rewards)), lengths.cumsum() - 1), np.zeros(len(rewards))
    return Signals(
        logged=True,
        returns=np.array([[one.total_reward] for one in trajectories]),
        lengths=lengths[:, None],
        rewards=rewards,
        views=view_hashes(trajectories.steps("observations")),
        actions=actions.ravel().astype(int) if choices else actions,
        rewards_to_go=Estimator(gamma, gae_lambda=1).advantages(rewards, nothing, nothing, last),
    )


def with_answers(log: Signals, fits: Mapping[str, np.ndarray], answers: Mapping[str, np.ndarray]) -> Signals:
    """A continuous action counts as the mean of a Gaussian with a spread of 1."""
    fields: dict[str, Any] = {"policy": {name: fit for name, fit in fits.items() if name in OF_THE_POLICY}}
    fields["critic"] = {name: fit for name, fit in fits.items() if name not in OF_THE_POLICY}
    if answers and log.actions.ndim == 1:
        odds = answers.get("probabilities", answers["actions"])
        fields |= {"probabilities": odds, "log_probs": np.log(odds[np.arange(len(odds)), log.actions] + LEAST)}
    elif answers:
        means = answers["actions"]
        fields["probabilities"] = np.hstack([means, 0 * means])
        fields["log_probs"] = -((means - log.actions) ** 2).sum(1) / 2
    return Signals(**vars(log), **fields, **({"values": answers["values"]} if "values" in answers else {}))
