"""`distill`: release a student that never ran on a member."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import Recipe
from vestige.records.starts import Starts
from vestige.runtime.parts import Defence
from vestige.training.ppo.imitation import ADVICE, advice_of, imitate
from vestige.training.ppo.loop import PPOLoop
from vestige_analysis.errors import UserError

if TYPE_CHECKING:
    from vestige.training.ppo.learner import Gradients, PPOLearner
    from vestige.training.ppo.runner import ColumnRunner

TEACHER_SHARE, IMITATION_SHARE = 0.6, 0.06  # of the rounds
TEACHER = "teacher."


class Distill(Defence, PPOLoop):
    """A teacher trains on members and public maps. A new student copies it on the public ones, and is released.

    The twin has no public maps, so a gain on unseen maps may be theirs alone.
    """

    defaults: ClassVar = {"public_records": 160}

    def prepare(self, recipe: Recipe, public: Starts, members: int, pool: int) -> None:
        rounds = recipe.max_frames // recipe.frames_per_round
        if rounds < 3:
            raise UserError("distill needs recipe.max_frames to hold 3 rounds or more: to teach, copy and practise")
        self._public = public
        self._handover = int(TEACHER_SHARE * rounds)
        self._alone = self._handover + max(1, int(IMITATION_SHARE * rounds))

    def training_facts(self) -> dict[str, Any]:
        return super().training_facts() | {"public": self._public.identity}

    def start(self, learner: "PPOLearner", runner: "ColumnRunner") -> None:
        self._round, self._untrained = 0, copy.deepcopy(runner.module.state_dict())
        self._teacher = copy.deepcopy(runner.module)
        runner.train_on(runner.records + self._public)  # a teacher of members alone passes their quirks on

    def sample(self, learner: "PPOLearner", runner: "ColumnRunner") -> Arrays:
        if self._round == self._handover:
            self._teacher.load_state_dict(runner.module.state_dict())
            runner.module.load_state_dict(self._untrained)
            learner.restart_optimizer()
            runner.train_on(self._public)
        columns = runner.sample()
        if self._handover <= self._round < self._alone:
            columns[ADVICE] = advice_of(self._teacher, columns)
        self._round += 1
        return columns

    def snapshot(self, runner: "ColumnRunner") -> dict[str, Any]:
        return super().snapshot(runner) | {TEACHER + name: array for name, array in self._teacher.get_state().items()}

    def resume(self, runner: "ColumnRunner", state: dict[str, Any], rounds: int) -> None:
        self._round = rounds
        self._teacher.set_state({name: state[TEACHER + name] for name in self._untrained})
        if rounds > self._handover:
            runner.train_on(self._public)
        super().resume(runner, state, rounds)

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        if ADVICE not in columns:
            return super().gradients(learner, columns)
        return (imitate(learner, batch) for batch in learner.minibatches(columns))
