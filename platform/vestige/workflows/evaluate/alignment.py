"""The steps of a log and the agents' answers at them, as the tests of a deletion read them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from vestige.agents.agent import Arrays
from vestige.agents.on_log import one_hot
from vestige.records.trajectories import Trajectories, Trajectory
from vestige_analysis.attacks.alignment import Alignment, LoggedSteps
from vestige_analysis.evidence import Evidence
from vestige_analysis.signals import Signals

ByOwner = dict[str, list[Trajectory]]


def logged_steps(pool: Trajectories, forgotten: int, held_out: int, choices: int) -> LoggedSteps:
    """`choices` counts the discrete actions."""
    states, actions = pool.steps("observations"), one_hot(pool.steps("actions"), choices)
    return LoggedSteps(pool.lengths, forgotten, held_out, states, actions, choices > 0)


def step_answers(signals: Signals, choices: int) -> Arrays:
    answers, shown = {"actions": one_hot(signals.chosen, choices)}, vars(signals)
    if choices and "probabilities" in shown:
        lacking = max(choices - signals.probabilities.shape[1], 0)  # an agent from DP-SGD may lack the rarest actions
        answers["probabilities"] = np.pad(signals.probabilities, [(0, 0), (0, lacking)])[:, :choices]
    if "values" in shown:
        answers["values"] = signals.values
    return {name: rows.astype(float) for name, rows in answers.items()}


def episodes_of(people: ByOwner) -> Trajectories:
    return Trajectories([*chain(*people.values())])


def scores_of_people(
    people: ByOwner, evidence: Evidence, unseen_by: Sequence[Sequence[int]], choices: int
) -> Mapping[str, Arrays]:
    """For each target and test, a score for each person. All of a person's steps count as one episode.

    Each is held against the shadows that never saw them, whose numbers are in `unseen_by`.
    """

    def twice(signals: Signals) -> Arrays:
        """The `value` test wants a second group of people to set the scale by, and the same people serve."""
        return {name: np.concatenate([rows, rows]) for name, rows in step_answers(signals, choices).items()}

    lengths = np.array([sum(episode.transitions for episode in own) for own in people.values()])
    steps = replace(logged_steps(episodes_of(people), len(people), 0, choices), lengths=np.tile(lengths, 2))
    answers = [twice(shadow.signals) for shadow in evidence.shadows.values()]
    every = {name: np.array([own[name] for own in answers]) for name in answers[0]}
    by_step = np.tile(np.repeat(unseen_by, lengths, 0), (2, 1))
    known = [{name: rows[numbers, np.arange(len(by_step))] for name, rows in every.items()} for numbers in by_step.T]
    alignment = Alignment(steps, known, {*every})
    return {label: alignment.scores(twice(signals)) for label, signals in evidence.targets.items()}
