"""`cross-fit`: on each record, a student copies only teachers that never saw it (after SELENA, arXiv 2110.08324)."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import Recipe
from vestige.defences.cross_fit_on_log import CrossFitOnLog
from vestige.defences.folds import PARTS, left_out
from vestige.records.starts import Starts
from vestige.runtime.parts import Defence
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.ppo.imitation import ADVICE, advice_of, imitate
from vestige.training.ppo.loop import PPOLoop
from vestige.training.trainer import Sizes, Trainer

if TYPE_CHECKING:
    from vestige.training.ppo.learner import Gradients, PPOLearner
    from vestige.training.ppo.runner import ColumnRunner

STUDENT_SHARE = 0.25  # of one teacher's rounds


class CrossFit(Defence, PPOLoop):
    """Teachers train on two thirds of the members each. On each member, the student copies those that never saw it.

    The student has no critic. Each teacher trains for as long as the twin.
    """

    protects = ("maps", "logs")
    defaults: ClassVar = {"teachers": PARTS}
    access = "probabilities"

    def wrap(self, trainer: Trainer, sizes: Sizes) -> Trainer:
        return CrossFitOnLog(trainer, self) if isinstance(trainer, OfflineTrainer) else super().wrap(trainer, sizes)

    def prepare(self, recipe: Recipe, public: Starts, members: int, pool: int) -> None:
        self._count, self._each = self.settings.teachers or 0, recipe.max_frames // recipe.frames_per_round
        self._rounds = self._count * self._each + max(1, int(STUDENT_SHARE * self._each))

    def frames(self, recipe: Recipe) -> tuple[int, int]:
        return self._rounds * recipe.frames_per_round, self._rounds * recipe.frames_per_round

    def start(self, learner: "PPOLearner", runner: "ColumnRunner") -> None:
        self._round, self._members, self._untrained = 0, runner.records, copy.deepcopy(runner.module.state_dict())
        self._left_out = left_out(self._members, self._count, np.random.default_rng([learner.config.whole_seed, 2]))
        self._teachers = [copy.deepcopy(runner.module) for _ in self._left_out]
        self._take_turn(runner, 0)

    def sample(self, learner: "PPOLearner", runner: "ColumnRunner") -> Arrays:
        turn, begun = divmod(self._round, self._each)
        if 0 < turn <= self._count and not begun:
            self._teachers[turn - 1].load_state_dict(runner.module.state_dict())
            runner.module.load_state_dict(self._untrained)
            learner.restart_optimizer()
            self._take_turn(runner, turn)
        columns, self._round = runner.sample(), self._round + 1
        if turn >= self._count:
            asked = self._left_out[:, runner.played, None]
            advice = np.array([advice_of(teacher, columns) for teacher in self._teachers])
            columns[ADVICE] = advice.mean(0, where=asked)
        return columns

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        if ADVICE not in columns:
            return super().gradients(learner, columns)
        # A critic would learn the members' own returns, and pass them to the layers that it shares with the actor.
        return (imitate(learner, batch, with_critic=False) for batch in learner.minibatches(columns))

    def snapshot(self, runner: "ColumnRunner") -> dict[str, Any]:
        states = enumerate(teacher.get_state() for teacher in self._teachers)
        return super().snapshot(runner) | {f"teacher{n}.{name}": own[name] for n, own in states for name in own}

    def resume(self, runner: "ColumnRunner", state: dict[str, Any], rounds: int) -> None:
        self._round = rounds
        for number, teacher in enumerate(self._teachers):
            teacher.set_state({name: state[f"teacher{number}.{name}"] for name in self._untrained})
        self._take_turn(runner, (rounds - 1) // self._each)
        super().resume(runner, state, rounds)

    def _take_turn(self, runner: "ColumnRunner", turn: int) -> None:
        runner.train_on(self._members.where(~self._left_out[turn]) if turn < self._count else self._members)
