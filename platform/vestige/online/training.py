"""The job of training one agent to its criterion."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vestige.jobs import Progress
from vestige.online.defences import Defence
from vestige.online.recipes import Recipe
from vestige.online.records import Record, identify
from vestige.online.tasks import Task
from vestige.store import Entry, content_key
from vestige_analysis.errors import UserError

# Raise this when a change makes the same recipe, records and seed give other weights.
TRAINING_VERSION = 1
WEIGHTS = "weights."


@dataclass(frozen=True, eq=False)
class Training:
    """It is given its members, and no other record."""

    name: str
    task: Task
    recipe: Recipe
    members: list[Record]
    seeds: list[int]
    gpus: float = 0
    defence: Defence = field(default_factory=Defence)
    attempt: int = 0

    @property
    def label(self) -> str:
        return f"{self.name}, attempt {self.attempt + 1}" if self.attempt else self.name

    @cached_property
    def key(self) -> str:
        return content_key(
            "agents", version=TRAINING_VERSION, records=identify(self.task, self.members), **self._facts()
        )

    def replacement(self, agent: Entry) -> "Training | None":
        failed = agent.facts["learned"] is False
        return replace(self, attempt=self.attempt + 1) if failed and self.attempt + 1 < len(self.seeds) else None

    def run(self, checkpoint: Entry | None = None) -> Iterator[Progress | Entry]:
        from vestige.online.algorithm import PPOConfig  # only workers pay for importing RLlib

        recipe = self.recipe
        config = PPOConfig().agent(self.task, recipe, self.members, self.seeds[self.attempt], self.gpus)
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
                frames, reached, converged, curve = (
                    state[name] for name in ("frames", "reached", "converged", "curve")
                )
                recent.extend(state["recent"])
                algorithm.resume(state, frames // stride)
            while frames + stride <= recipe.max_frames and not (reached and frames >= recipe.min_frames):
                frames += stride
                returns = algorithm.train()["env_runners"]["episode_returns"]
                self._check(returns)
                recent.extend(returns)
                if recent:
                    curve.append((frames, mean := sum(recent) / len(recent)))
                    reached = (
                        recipe.target_return is not None
                        and len(recent) == recent.maxlen
                        and mean >= recipe.target_return
                    )
                    converged = converged or (frames if reached else None)
                yield Progress(frames / recipe.max_frames, _standing(frames, curve), snapshot)
            weights = algorithm.env_runner.module.get_state()
        finally:
            algorithm.stop()
        learned = None if recipe.target_return is None else reached
        outcome = {True: "learned", False: "failed to learn", None: "trained"}[learned]
        yield Entry(
            {WEIGHTS + name: array for name, array in weights.items()} | {"curve": np.reshape(curve, (-1, 2))},
            self._facts()
            | {
                "learned": learned,
                "frames": frames,
                "converged": converged,
                "outcome": f"{outcome}, {_standing(frames, curve)}",
            },
        )

    def _facts(self) -> dict:
        return {
            "task": self.task.spec.id,
            "step_limit": self.task.step_limit,
            "recipe": self.recipe.model_dump(exclude={"base", "attempts"}),
            "seed": self.seeds[self.attempt],
            "gpu": self.gpus > 0,
            **self.defence.training_facts(),
        }

    def _check(self, returns: list[float]) -> None:
        for value in returns:
            if not np.isfinite(value):
                raise UserError(f"{self.task.spec.id} gave {self.name} a return of {value}")
            if self.recipe.bounded_critic and not 0 <= value <= 1:
                raise UserError(
                    f"recipe.bounded_critic needs returns from 0 to 1, and {self.task.spec.id} gave {value:g}"
                )


def _standing(frames: int, curve: list[tuple[int, float]]) -> str:
    return f"return {curve[-1][1]:.2f} after {frames:,} frames" if curve else f"no episode ended in {frames:,} frames"
