"""How well an agent fits a person's logged actions with each candidate in the place of a hidden column."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from vestige.agents.agent import Agent, Arrays, of_choices
from vestige.agents.on_log import action_errors, ask_log, best_actions
from vestige.records.hidden_columns import Hidden
from vestige.records.trajectories import Trajectories, Trajectory

LEAST_CHANCE, LEAST_ERROR = 1e-4, 0.01  # one step that fits badly, or by luck, must not decide


def candidate_fits(agent: Agent, log: Trajectories, columns: Sequence[Hidden]) -> Arrays:
    """(guesses, candidates) for each column: a log-likelihood from the agent's actions, and from its probabilities."""
    found, space, spread = Arrays(), agent.action_space, log.steps("actions")
    for number, column in enumerate(columns):
        part = Trajectories([*map(_first_steps, log, column.steps)])
        logged, fits = part.steps("actions"), dict[str, list[np.ndarray]]()
        for seen in _with_each(agent, part, column):
            answers = ask_log(agent, part, seen)
            errors = action_errors(best_actions(agent, answers), logged, space, spread)
            steps = {"actions": -np.log(errors + LEAST_ERROR) / 2 if isinstance(space, spaces.Box) else -errors}
            if "probabilities" in answers and not isinstance(space, spaces.Box):
                steps["probabilities"] = np.log(of_choices(answers["probabilities"], logged, space) + LEAST_CHANCE).sum(
                    1
                )
            for level, own in steps.items():
                fits.setdefault(level, []).append(np.bincount(column.guess, own))
        found |= {f"candidates.{level} {number}": np.array(each, np.float32).T for level, each in fits.items()}
    return found


def _with_each(agent: Agent, log: Trajectories, column: Hidden) -> Iterator[np.ndarray]:
    if not agent.preprocess:
        seen = log.steps("observations")
        for candidate in column.candidates:
            seen[:, column.place] = candidate
            yield seen
        return
    from vestige.records.logs.preprocess import frame_of

    frame = frame_of([replace(episode, rows=episode.rows[: episode.transitions]) for episode in log])  # type: ignore[index]
    for candidate in column.candidates:
        frame[frame.columns[column.place]] = np.full(len(frame), candidate, column.candidates.dtype)
        yield agent.preprocess.observations(frame)


def _first_steps(episode: Trajectory, count: int) -> Trajectory:
    if count == episode.transitions:
        return episode
    rows = None if episode.rows is None else episode.rows[: count + 1]
    return Trajectory(
        episode.observations[: count + 1], episode.actions[:count], episode.rewards[:count], False, rows=rows
    )
