"""How closely any agent follows a log, as named signals for each episode. It needs nothing but the agent's answers."""

from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.special import entr

from vestige.agents.advantages import Estimator
from vestige.agents.agent import Agent, Arrays, choices_in, of_choices
from vestige.agents.on_log import action_errors, ask_log, best_actions
from vestige.probes.played import action_gap
from vestige.records.trajectories import Trajectories
from vestige.records.views import view_hashes
from vestige_analysis.signals import Signals

NOISE = 0.1  # on the observations, in standard deviations of each number
LEAST = 1e-6


def probe_log(agent: Agent, trajectories: Trajectories, seed: int, nearby: bool = True) -> Arrays:
    """The fields of `Signals` that depend on the agent, with its `chosen` action and its `errors` at each step.

    A fit that was memorised holds at the logged state alone, so the agent is also asked `nearby`.
    """
    seen, logged, space = trajectories.steps("observations"), trajectories.steps("actions"), agent.action_space
    answers = ask_log(agent, trajectories, seen, with_taken=True)
    means = Signals(lengths=trajectories.lengths[:, None]).means
    chosen = best_actions(agent, answers)
    errors = action_errors(chosen, logged, space)
    found = {"chosen": chosen, "errors": errors, "behaviour.action_error": np.sqrt(means(errors))}
    if nearby:
        noise = np.random.default_rng(seed).standard_normal(seen.shape, np.float32) * NOISE * seen.std(0)
        beside = best_actions(agent, ask_log(agent, trajectories, seen + noise * (seen % 1).any(0)))
        found["behaviour.sensitivity"] = np.sqrt(means(action_errors(beside, chosen, space, logged)))
        found["behaviour.nearby_error"] = np.sqrt(means(action_errors(beside, logged, space)))
    if isinstance(space, spaces.Box):  # the mean above follows the worst steps, and this one the best
        found["behaviour.typical_error"] = means(np.log(errors + LEAST))
    if "imitation" in answers:
        found["policy.imitator_error"] = np.log(means(action_errors(answers["imitation"], logged, space)) + LEAST)
    if "probabilities" in answers:
        for name, steps in _policy(agent, answers, logged, errors).items():
            found[name] = means(steps) if "." in name else steps.astype(np.float32)
    if "values" in answers:
        found |= {"values": answers["values"]} | _critic(agent, answers, trajectories, means)
    return found


def log_signals(trajectories: Trajectories, choices: int, gamma: float) -> Signals:
    """The fields that are the same for every agent."""
    lengths, actions = trajectories.lengths, trajectories.steps("actions")
    rewards = trajectories.steps("rewards").ravel()
    last, nothing = np.isin(np.arange(len(rewards)), lengths.cumsum() - 1), np.zeros(len(rewards))
    return Signals(
        logged=True,
        returns=np.array([[episode.total_reward] for episode in trajectories]),
        lengths=lengths[:, None],
        rewards=rewards,
        views=view_hashes(trajectories.steps("observations")),
        actions=actions.ravel().astype(int) if choices else actions,
        rewards_to_go=Estimator(gamma, gae_lambda=1).advantages(rewards, nothing, nothing, last),
    )


def _policy(agent: Agent, answers: Arrays, logged: np.ndarray, errors: np.ndarray) -> Arrays:
    """For each step."""
    outputs, space = answers["probabilities"], agent.action_space
    if not isinstance(space, spaces.Box):
        chances = of_choices(outputs, logged, space).astype(float).clip(LEAST, 1 - LEAST)
        logs = np.log(chances).sum(1)
        return {
            "probabilities": outputs,
            "log_probs": logs,
            "errors": 1 - chances.mean(1),
            "policy.log_prob": logs,
            "policy.log_odds": logs - np.log1p(-chances).sum(1),
            "policy.entropy": entr(outputs).sum(1) / len(choices_in(space)),
        }
    if "actions" in answers:  # it is deterministic
        return {"probabilities": outputs, "log_probs": -errors / 2, "policy.log_prob": -np.log1p(errors)}
    # The policy may be squashed or scaled on its way to the task, so its spread is taken there.
    centres, log_spreads = np.split(outputs, 2, axis=1)
    low, middle, high = (agent.for_task(centres + n * np.exp(log_spreads)).reshape(logged.shape) for n in (-1, 0, 1))
    spreads = np.maximum((high - low) / 2, 1e-3 * logged.std(0) + LEAST)
    logs = -(np.minimum(((logged - middle) / spreads) ** 2, 25) / 2 + np.log(spreads)).sum(1)
    return {"probabilities": outputs, "log_probs": logs, "policy.log_prob": logs, "policy.entropy": log_spreads.sum(1)}


def _critic(agent: Agent, answers: Arrays, trajectories: Trajectories, means: Any) -> Arrays:
    values, last = answers["values"].astype(float), trajectories.lengths.cumsum() - 1
    own, after = answers.get("q_taken", values), np.roll(values, -1)
    after[last] = 0
    bellman = trajectories.steps("rewards").ravel() + agent.estimator.gamma * after - own
    bellman[last] *= [
        episode.terminated for episode in trajectories
    ]  # what follows a step that was cut off is not asked about
    found = {"critic.value": means(values), "critic.bellman_error": np.log(means(bellman**2) + LEAST**2)}
    found["critic.typical_bellman_error"] = means(np.log(bellman**2 + LEAST**2))
    if "q_taken" in answers:
        found |= {"critic.q_taken": means(own), "critic.regret": means(values - own)}
    return found | ({"critic.action_gap": means(action_gap(answers["q_values"]))} if "q_values" in answers else {})
