"""Look for columns that are fed in the wrong order. An agent that is fed wrongly would seem to have no leak."""

from itertools import combinations

import numpy as np

from vestige.agents.agent import Agent
from vestige.probes.log_signals import action_errors, best_actions
from vestige.probes.logged import ask_log
from vestige.records.trajectories import Trajectories

STEPS, MOST_COLUMNS, MOST_WITH_MEMORY = 1000, 64, 12
GAIN, SURE = 0.25, 5  # a swap must remove this share of the error, by so many standard errors


def better_swap(agent: Agent, members: Trajectories) -> tuple[str, int, int] | None:
    """The role and the places of two columns whose exchange makes the agent follow its own log clearly better."""
    some = members[: np.searchsorted(members.lengths.cumsum(), STEPS) + 1]
    seen, logged = some.steps("observations"), some.steps("actions")
    chosen = best_actions(agent, ask_log(agent, some, seen))
    before, most = action_errors(chosen, logged, agent.action_space), MOST_COLUMNS
    if agent.initial_state(1) is not None:
        most = MOST_WITH_MEMORY
    gains = {}
    for role, rows in ("observation", seen), ("action", chosen):
        for pair in combinations(range(rows.shape[1] * (rows.shape[1] <= most)), 2):
            (swapped := rows.copy())[:, pair] = rows[:, pair[::-1]]
            actions = swapped if role == "action" else best_actions(agent, ask_log(agent, some, swapped))
            gain = before - action_errors(actions, logged, agent.action_space)
            if gain.mean() > max(GAIN * before.mean(), SURE * gain.std() / np.sqrt(len(gain))):
                gains[role, *pair] = gain.mean()
    return max(gains, key=gains.__getitem__, default=None)
