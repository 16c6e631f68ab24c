"""The one rollout loop: any agent plays whole episodes on any records that can be played."""

import itertools
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from vestige.agents.agent import Agent, Arrays
from vestige.records.environments import Environments, open_environments
from vestige.records.observations import joined, rows_of
from vestige.records.starts import Start, Starts
from vestige.records.tasks import Task
from vestige.records.trajectories import Trajectory
from vestige.records.views import distinct, view_hashes
from vestige_analysis.errors import UserError

SIMULATED_AT_ONCE = 4096


def roll_out(
    agent: Agent, starts: Starts, rollouts: int, rng: Generator, greedy: bool = False, log: bool = False
) -> Arrays:
    """Play each record `rollouts` times. The steps lie end to end, by record, under the names that `Signals` has.

    With `log`, they hold the `observations` and what each step `reached`, in place of the signals.
    """
    episodes = np.repeat(np.arange(len(starts)), rollouts)
    size = min(len(episodes), SIMULATED_AT_ONCE if starts.task.family else agent.episodes_at_once)
    with closing(open_environments(starts, size, rng)) as envs:
        waves = [_wave(agent, envs, episodes[n : n + size], rng, greedy, log) for n in range(0, len(episodes), size)]
    steps = {name: np.concatenate([wave[name] for wave in waves]) for name in waves[0]}
    if not (log or np.isfinite(steps["rewards"]).all()):
        raise UserError("the environment gave a reward that is not finite. Check its `step` for a NaN or an infinity")
    return steps | {name: steps[name].reshape(-1, rollouts) for name in ("returns", "lengths")}


def log_episodes(agent: Agent, task: Task, seeds: Sequence[int]) -> list[Trajectory]:
    """An episode for each seed, from an agent that chooses its own actions."""
    return episodes_on(agent, Starts([Start("", seed) for seed in seeds], task=task))


def episodes_on(agent: Agent, starts: Starts) -> list[Trajectory]:
    played = []
    steps = roll_out(agent, starts, 1, np.random.default_rng(0), log=True)
    actions, rewards = (steps[name].astype(np.float32).reshape(len(steps[name]), -1) for name in ("actions", "rewards"))
    for first, end in itertools.pairwise([0, *steps["lengths"].cumsum()]):
        seen = np.vstack([steps["observations"][first:end], steps["reached"][end - 1 : end]])
        played.append(Trajectory(seen, actions[first:end], rewards[first:end, 0], bool(steps["terminated"][end - 1])))
    return played


def _wave(agent: Agent, envs: Environments, records: np.ndarray, rng: Generator, greedy: bool, log: bool) -> Arrays:
    """Episodes run side by side, so that the agent is asked in batches."""
    slots, steps, ask = np.arange(len(records)), [], partial(_ask, agent, log)
    now = ask(envs.reset(slots, records), agent.initial_state(len(slots)))
    while len(slots):
        state = now.pop("state", None)
        now |= agent.choose(now, rng, greedy)
        now = agent.taken(now, actions := agent.for_task(now["actions"]))
        reached, rewards, terminated, truncated = envs.step(slots, actions)
        state = None if state is None else agent.observe(state, actions, rewards)
        going = ~(terminated | truncated)
        steps.append(step := now | {"episode": slots, "rewards": rewards})
        slots = slots[going]
        if log:
            step |= {"reached": reached, "terminated": terminated}
            now = ask(reached[going], None if state is None else rows_of(state, going)) if len(slots) else {}
            continue
        then = ask(reached, state)  # about the last observation too, whose value a time-out needs
        if "values" in then:
            step |= {"last": ~going, "after": then["values"] * agent.estimator.continues(terminated, truncated)}
        now = rows_of(then, going)
    order = np.argsort(episode := np.concatenate([step.pop("episode") for step in steps]), kind="stable")
    found = {name: np.concatenate([step[name] for step in steps])[order] for name in steps[0]}
    found |= {"returns": np.bincount(episode[order], found["rewards"]), "lengths": np.bincount(episode)}
    if "after" in found:
        rewards, values = found["rewards"], found["values"]
        if "q_taken" in found:
            found["bellman"] = rewards + agent.estimator.gamma * found["after"] - found["q_taken"]
        advantages = agent.estimator.advantages(rewards, values, found.pop("after"), found.pop("last"))
        found["rewards_to_go"] = advantages + values
    return found if log else agent.finish(found)


def _ask(agent: Agent, log: bool, seen: Any, state: Any) -> Arrays:
    if log:
        return agent.answer(seen, state) | {"observations": seen}
    if agent.shares_answers:
        views, index = distinct(seen)
        answers = {name: rows[index] for name, rows in (agent.answer(views) | {"views": view_hashes(views)}).items()}
    else:
        answers = agent.answer(seen, state) | {"views": view_hashes(joined(seen))}
    return answers | {"values": agent.released(answers["values"])} if "values" in answers else answers
