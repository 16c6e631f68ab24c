"""An agent's signals on logged trajectories. Each counts as one rollout, with the log's own actions and rewards."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from vestige.agents.advantages import Estimator
from vestige.agents.agent import Agent, Arrays
from vestige.records.observations import rows_of
from vestige.records.trajectories import Trajectories
from vestige.records.views import view_hashes
from vestige_analysis.signals import Signals

OF_THE_POLICY = ("action-fit", "imitator-fit")
CHUNK = 1024  # rows that an agent is asked about at once: BCQ and BEAR weigh 100 candidates for each
LEAST = 1e-6


def ask_log(agent: Agent, trajectories: Trajectories, seen: np.ndarray, with_taken: bool = False) -> Arrays:
    """Its answers at every step, where it sees the rows of `seen`. A memory follows the log's actions and rewards."""
    if answers := agent.on_log(trajectories, seen):
        return answers
    lengths, actions, rewards = (
        trajectories.lengths,
        trajectories.steps("actions"),
        trajectories.steps("rewards").ravel(),
    )
    if with_taken or agent.initial_state(1) is not None:
        actions = actions.astype(agent.action_space.dtype).reshape(-1, *agent.action_space.shape)

    def asked(steps: np.ndarray, state: Any) -> Arrays:
        answers = agent.answer(seen[steps], state)
        answers = agent.taken(answers, actions[steps]) if with_taken else answers
        return {name: part for name, part in answers.items() if name != "inputs"} | {"steps": steps}

    if agent.initial_state(1) is None:
        parts = [asked(steps, None) for steps in np.split(np.arange(len(seen)), range(CHUNK, len(seen), CHUNK))]
    else:
        parts, ends = [], lengths.cumsum()
        for wave in np.array_split(np.argsort(lengths), -(-len(lengths) // CHUNK)):
            steps, last, state = (ends - lengths)[wave], ends[wave] - 1, agent.initial_state(len(wave))
            while len(steps):
                parts.append(asked(steps, state))
                state, going = agent.observe(parts[-1].pop("state"), actions[steps], rewards[steps]), steps < last
                steps, last, state = steps[going] + 1, last[going], rows_of(state, going)
    order = np.argsort(np.concatenate([part.pop("steps") for part in parts]))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def step_answers(agent: Agent, trajectories: Trajectories, choices: int) -> Arrays:
    """What the agent answers at every logged step. `choices` counts the discrete actions, which come one-hot."""
    answers = {
        name: one.astype(float)
        for name, one in ask_log(agent, trajectories, trajectories.steps("observations")).items()
    }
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
