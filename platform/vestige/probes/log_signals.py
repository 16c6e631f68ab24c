"""How closely any agent follows a log, as named signals for each episode. It needs nothing but the agent's answers."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.special import entr

from vestige.agents.agent import Agent, Arrays, choices_in, of_choices
from vestige.probes.logged import ask_log
from vestige.probes.played import action_gap, signals_in, without_flat_critic
from vestige.records.trajectories import Trajectories
from vestige_analysis.signals import Signals

NOISE = 0.1  # on the observations, in standard deviations of each number
LEAST = 1e-6


def probe_log(agent: Agent, trajectories: Trajectories, seed: int) -> Arrays:
    """The fields of `Signals` that depend on the agent, with its `chosen` action and its `errors` at each step.

    A fit that was memorised holds at the logged state alone, so the agent is also asked near it.
    """
    seen, logged = trajectories.steps("observations"), trajectories.steps("actions")
    answers, means = (
        ask_log(agent, trajectories, seen, with_taken=True),
        Signals(lengths=trajectories.lengths[:, None]).means,
    )
    chosen = best_actions(agent, answers)
    errors = action_errors(chosen, logged, agent.action_space)
    noise = np.random.default_rng(seed).standard_normal(seen.shape, np.float32) * NOISE * seen.std(0)
    nearby = best_actions(agent, ask_log(agent, trajectories, seen + noise * (seen % 1).any(0)))
    moved, missed = (action_errors(nearby, other, agent.action_space, logged) for other in (chosen, logged))
    found = {"chosen": chosen, "errors": errors, "behaviour.sensitivity": np.sqrt(means(moved))}
    found |= {"behaviour.action_error": np.sqrt(means(errors)), "behaviour.nearby_error": np.sqrt(means(missed))}
    if isinstance(agent.action_space, spaces.Box):  # the mean above follows the worst steps, and this one the best
        found["behaviour.typical_error"] = means(np.log(errors + LEAST))
    if "probabilities" in answers:
        steps = _policy(agent, answers, logged, errors)
        found |= {name: means(one) if "." in name else one.astype(np.float32) for name, one in steps.items()}
    if "values" in answers:
        found |= {"values": answers["values"]} | _critic(agent, answers, trajectories, means)
    return found


def logged_signals(log: Signals, probed: Arrays) -> Signals:
    """What `probe_log` found, with the fields that are the same for every agent."""
    return Signals(**vars(log) | vars(signals_in(without_flat_critic(probed))))


def with_actions_of(agent: Agent, trajectories: Trajectories) -> Trajectories:
    """The episodes with what the agent would have done at each step in place of the logged action."""
    chosen = best_actions(agent, ask_log(agent, trajectories, trajectories.steps("observations"))).astype(np.float32)
    each = zip(trajectories, np.split(chosen, trajectories.lengths.cumsum()[:-1]), strict=True)
    # A last step that was cut off is never learned from, and so is not asked about.
    return Trajectories(
        [replace(one, actions=np.pad(own, [(0, len(one) - len(own)), (0, 0)], "edge")) for one, own in each]
    )


def best_actions(agent: Agent, answers: Arrays) -> np.ndarray:
    """(steps, width), in the task's units."""
    actions = agent.for_task((answers | agent.choose(answers, np.random.default_rng(0), greedy=True))["actions"])
    actions, space = actions.reshape(len(actions), -1), agent.action_space
    return actions.clip(space.low.ravel(), space.high.ravel()) if isinstance(space, spaces.Box) else actions


def action_errors(chosen: np.ndarray, other: np.ndarray, space: Any, logged: np.ndarray | None = None) -> np.ndarray:
    """The share of the choices that differ, or the squared distance in standard deviations of the log's actions."""
    if not isinstance(space, spaces.Box):
        return (chosen != other).mean(1, dtype=np.float32)
    spread = (other if logged is None else logged).std(0)
    return (((chosen - other) / np.where(spread > 0, spread, 1)) ** 2).mean(1, dtype=np.float32)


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
    bellman[last] *= [one.terminated for one in trajectories]  # what follows a step that was cut off is not asked about
    found = {"critic.value": means(values), "critic.bellman_error": np.log(means(bellman**2) + LEAST**2)}
    found["critic.typical_bellman_error"] = means(np.log(bellman**2 + LEAST**2))
    if "q_taken" in answers:
        found |= {"critic.q_taken": means(own), "critic.regret": means(values - own)}
    return found | ({"critic.action_gap": means(action_gap(answers["q_values"]))} if "q_values" in answers else {})
