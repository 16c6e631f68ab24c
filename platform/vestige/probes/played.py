"""An agent's signals on records that it plays: from rollouts, and from every state where those can be listed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vestige.agents.agent import Agent, Arrays
from vestige.probes.exact_signals import exact_signals
from vestige.probes.rollouts import roll_out
from vestige.records.starts import Starts
from vestige_analysis.signals import NEEDS, Signals


def probe_starts(agent: Agent, starts: Starts, rollouts: int, rng: np.random.Generator) -> Arrays:
    arrays = roll_out(agent, starts, rollouts, rng)
    listable = starts.task.family and agent.shares_answers  # with a memory, the answer depends on the way to a state
    return arrays | exact_signals(agent, starts) if listable else arrays


def without_flat_critic(arrays: Arrays) -> Arrays:
    """A file from which the critic was taken out still answers, with one constant."""
    if "values" not in arrays or np.ptp(arrays["values"]):
        return arrays
    return {name: array for name, array in arrays.items() if NEEDS[name.partition(".")[0]] != "values"}


def signals_in(arrays: Mapping[str, np.ndarray]) -> Signals:
    """An array named `policy.x` or `critic.x` becomes the item `x` of that field."""
    fields: dict[str, Any] = {"policy": {}, "critic": {}}
    for name, array in sorted(arrays.items()):
        group, _, item = name.rpartition(".")
        (fields[group] if group else fields)[item] = array
    return Signals(**fields)
