"""Score whole people, each against the references that never saw them."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain

import numpy as np

from vestige.agents.agent import Arrays
from vestige.probes.logged import one_hot, step_answers
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.store import Entry
from vestige.unlearning.sisa import shard_of
from vestige.workflows.deletion.recipe import Made, Recipe
from vestige.workflows.deletion.references import half_of
from vestige_analysis.attacks.alignment import Alignment, LoggedSteps

ByOwner = dict[str, list[Trajectory]]
ENOUGH_STEPS = 2000  # of one person, in whole episodes


def sample_of_owners(trajectories: Trajectories, most: int, most_steps: float = ENOUGH_STEPS) -> ByOwner:
    """In an order that has nothing to do with their names or episodes."""
    found, steps = ByOwner(), Counter[str]()
    for one in trajectories:
        if steps[owner := trajectories.owners[one.id]] < most_steps:
            found.setdefault(owner, []).append(one)
            steps[owner] += len(one)
    return {owner: found[owner] for owner in sorted(found, key=lambda owner: shard_of(owner, 2**64))[:most]}


def never_saw(owner: str, references: Mapping[int, Entry]) -> list[int]:
    return [half_of(owner, pair) ^ 1 for pair in range(len(references) // 2)]


class People:
    """All of a person's steps count as one episode in the tests of `Alignment`."""

    def __init__(self, recipe: Recipe, people: ByOwner, references: Mapping[int, Entry]) -> None:
        self._recipe, self._pool = recipe, Trajectories([*chain(*people.values())])
        lengths = np.array([sum(one.transitions for one in own) for own in people.values()])
        states, actions = self._pool.steps("observations"), one_hot(self._pool.steps("actions"), recipe.choices)
        # The `value` test wants a second group of people to set the scale by, and the same people serve.
        self._steps = LoggedSteps(np.tile(lengths, 2), len(people), 0, states, actions, recipe.choices > 0)
        answers = [self._answers(references[number]) for number in range(len(references))]
        unseen_by = np.tile(np.repeat([never_saw(owner, references) for owner in people], lengths, 0), (2, 1))
        every, steps = (
            {name: np.array([one[name] for one in answers]) for name in answers[0]},
            np.arange(len(unseen_by)),
        )
        known = [{name: rows[numbers, steps] for name, rows in every.items()} for numbers in unseen_by.T]
        self._alignment = Alignment(self._steps, known, {*every})

    def scores(self, agent: Made) -> Arrays:
        """For each test, a score for each person."""
        return self._alignment.scores(self._answers(agent))

    def _answers(self, agent: Made) -> Arrays:
        answers = step_answers(self._recipe.acting(agent), self._pool, self._recipe.choices)
        return {name: np.concatenate([rows, rows]) for name, rows in answers.items()}
