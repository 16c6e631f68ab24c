"""Ask any agent about logged steps, and hold its actions against the logged ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.agent import Agent, Arrays
from vestige.records.observations import rows_of
from vestige.records.trajectories import Trajectories

CHUNK = 1024  # rows that an agent is asked about at once: BCQ and BEAR weigh 100 candidates for each


def ask_log(agent: Agent, trajectories: Trajectories, seen: np.ndarray, with_taken: bool = False) -> Arrays:
    """Its answers at every step, where it sees the rows of `seen`. A memory follows the log's actions and rewards."""
    if answers := agent.on_log(trajectories, seen):
        return answers
    if with_taken or agent.initial_state(1) is not None:
        actions = trajectories.steps("actions").astype(agent.action_space.dtype).reshape(-1, *agent.action_space.shape)

    def asked(steps: np.ndarray, state: Any) -> Arrays:
        answers = agent.answer(seen[steps], state)
        answers = agent.taken(answers, actions[steps]) if with_taken else answers
        return {name: part for name, part in answers.items() if name != "inputs"} | {"steps": steps}

    if agent.initial_state(1) is None:
        parts = [asked(steps, None) for steps in np.split(np.arange(len(seen)), range(CHUNK, len(seen), CHUNK))]
    else:
        lengths, rewards = trajectories.lengths, trajectories.steps("rewards").ravel()
        parts, ends = [], lengths.cumsum()
        for wave in np.array_split(np.argsort(lengths), -(-len(lengths) // CHUNK)):
            steps, last, state = (ends - lengths)[wave], ends[wave] - 1, agent.initial_state(len(wave))
            while len(steps):
                parts.append(asked(steps, state))
                state, going = agent.observe(parts[-1].pop("state"), actions[steps], rewards[steps]), steps < last
                steps, last, state = steps[going] + 1, last[going], rows_of(state, going)
    order = np.argsort(np.concatenate([part.pop("steps") for part in parts]))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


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


def one_hot(actions: np.ndarray, choices: int) -> np.ndarray:
    return np.eye(choices)[actions.ravel().astype(int)] if choices else actions
