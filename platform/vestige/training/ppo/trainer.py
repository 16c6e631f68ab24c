"""Train a PPO agent to its criterion."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from vestige.agents.ppo.recipes import WEIGHTS, Recipe
from vestige.runtime.jobs import Progress
from vestige.runtime.store import UNGUESSABLE, Entry, content_key
from vestige.training.ppo.defence import Defence
from vestige.training.trainer import Spec, Trainer
from vestige_analysis.errors import UserError

# Raise this when a change makes the same recipe, records and seed give other weights.
TRAINING_VERSION = 1


@dataclass(eq=False)
class PPOTrainer(Trainer):
    recipe: Recipe
    defence: Defence = field(default_factory=Defence)
    gpus: float = 0
    notes_records: bool = False  # in its entry, so that `purge` finds it. Such an entry is never handed out

    def __post_init__(self) -> None:
        self.steps = self.defence.frames(self.recipe)[1]

    def key(self, spec: Spec) -> str:
        noted = {"notes_records": True} if self.notes_records else {}
        key = content_key("agents", TRAINING_VERSION, records=spec.records.identity, **self._facts(spec), **noted)
        return UNGUESSABLE + key if self.defence.guarantees else key

    def fit(self, spec: Spec, checkpoint: Entry | None = None) -> Iterator[Progress | Entry]:
        from vestige.training.ppo.algorithm import PPOConfig  # only workers pay for importing RLlib

        recipe, (fewest, most) = self.recipe, self.defence.frames(self.recipe)
        config = PPOConfig().agent(recipe, self.defence.training_records(spec.records, spec.seed), spec.seed, self.gpus)
        algorithm, stride = config.defended(self.defence).build_algo(), self.defence.frames_per_round(recipe)
        # Short episodes end first. A window of several per environment keeps them from speaking for all.
        recent: deque[float] = deque(maxlen=max(100, 4 * recipe.envs))
        curve: list[tuple[int, float]] = []
        frames, reached, converged = 0, False, None

        def snapshot() -> Entry:
            standing = {"frames": frames, "reached": reached, "converged": converged, "recent": list(recent)}
            return Entry.of(algorithm.snapshot() | standing | {"curve": list(curve)})

        try:
            if checkpoint:
                state = checkpoint.fields
                frames, reached, converged, curve = itemgetter("frames", "reached", "converged", "curve")(state)
                recent.extend(state["recent"])
                algorithm.resume(state, frames // stride)
            while frames + stride <= most and not (reached and frames >= fewest):
                frames += stride
                returns = algorithm.train()["env_runners"]["episode_returns"]
                self._check(spec, returns)
                recent.extend(returns)
                if recent:
                    curve.append((frames, mean := sum(recent) / len(recent)))
                    goal = recipe.target_return
                    reached = goal is not None and len(recent) == recent.maxlen and mean >= goal
                    converged = converged or (frames if reached else None)
                yield Progress(frames / most, _standing(frames, curve), snapshot)
            weights = algorithm.env_runner.module.get_state()
        finally:
            algorithm.stop()
        learned = None if recipe.target_return is None else reached
        outcome = {True: "learned", False: "failed to learn", None: "trained"}[learned]
        facts: dict = {"learned": learned, "frames": frames, "converged": converged}
        facts |= {"saw": spec.records.ids} if self.notes_records else {}
        yield Entry(
            {WEIGHTS + name: array for name, array in weights.items()} | {"curve": np.reshape(curve, (-1, 2))},
            self._facts(spec) | facts | {"outcome": f"{outcome}, {_standing(frames, curve)}"},
        )

    def _facts(self, spec: Spec) -> dict:
        task = spec.records.task
        facts = {"task": task.name, "step_limit": task.step_limit, "recipe": self.recipe.identity}
        return facts | {"seed": spec.seed, "gpu": self.gpus > 0} | self.defence.training_facts()

    def _check(self, spec: Spec, returns: list[float]) -> None:
        task = spec.records.task.name
        for value in returns:
            if not np.isfinite(value):
                raise UserError(f"{task} gave {spec.label} a return of {value}")
            if self.recipe.bounded_critic and not 0 <= value <= 1:
                raise UserError(f"recipe.bounded_critic needs returns from 0 to 1, and {task} gave {value:g}")


def _standing(frames: int, curve: list[tuple[int, float]]) -> str:
    return f"return {curve[-1][1]:.2f} after {frames:,} frames" if curve else f"no episode ended in {frames:,} frames"
