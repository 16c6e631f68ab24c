"""An agent's signals on records that it plays: from rollouts, and from every state where those can be listed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.agent import Agent, Arrays, of_choices
from vestige.agents.rollouts import roll_out
from vestige.probes.exact_signals import exact_signals
from vestige.records.starts import Starts
from vestige_analysis.signals import NEEDS, Signals

TINY = 1e-9


def probe_starts(agent: Agent, starts: Starts, rollouts: int, rng: np.random.Generator) -> Arrays:
    arrays = _summarised(roll_out(agent, starts, rollouts, rng), agent.action_space)
    listable = starts.task.family and agent.shares_answers  # with a memory, the answer depends on the way to a state
    return arrays | exact_signals(agent, starts) if listable else arrays


def _summarised(arrays: Arrays, actions: Any) -> Arrays:
    """What only a Q-learner or a deterministic policy gives at each step, as a named signal for each record."""
    means = Signals(lengths=arrays["lengths"]).means
    arrays.pop("imitation", None)
    if "q_taken" in arrays:
        taken = arrays.pop("q_taken")
        arrays |= {"critic.q_taken": means(taken), "critic.regret": means(arrays["values"] - taken)}
        arrays["critic.bellman_error"] = np.log(means(arrays.pop("bellman") ** 2) + TINY)
    if "q_values" in arrays:
        arrays["critic.action_gap"] = means(action_gap(arrays.pop("q_values")))
    if "sensitivity" in arrays:
        arrays["policy.sensitivity"] = np.log(means(arrays.pop("sensitivity")) + TINY)
    if "probabilities" in arrays and "log_probs" not in arrays:  # it takes its likeliest action, and draws none
        chosen = arrays["actions"]
        if isinstance(actions, spaces.Box):
            change = np.abs(np.diff(chosen, axis=0, prepend=chosen[:1])).mean(1)
            change[arrays["lengths"].cumsum() - arrays["lengths"].ravel()] = 0
            arrays |= {"log_probs": np.zeros(len(chosen)), "policy.action_change": np.log(means(change) + TINY)}
        else:
            arrays["log_probs"] = np.log(of_choices(arrays["probabilities"], chosen, actions) + TINY).sum(1)
    return arrays


def action_gap(q_values: np.ndarray) -> np.ndarray:
    """How far the best action's value lies above the second best's."""
    return np.ptp(np.sort(q_values)[:, -2:], axis=1)


def without_flat_critic(arrays: Arrays) -> Arrays:
    """A file from which the critic was taken out still answers, with one constant."""
    if "values" not in arrays or np.ptp(arrays["values"]):
        return arrays
    return {name: array for name, array in arrays.items() if NEEDS.get(name.partition(".")[0]) != "values"}


def signals_in(arrays: Mapping[str, np.ndarray]) -> Signals:
    """An array named `behaviour.x`, `policy.x` or `critic.x` becomes the item `x` of that field."""
    fields: dict[str, Any] = {"policy": {}, "critic": {}}
    for name, array in sorted(arrays.items()):
        group, _, item = name.partition(".")
        if item:
            fields.setdefault(group, {})[item] = array
        else:
            fields[name] = array
    return Signals(**fields)
