"""`dp-sgd` with `unit: map`: an (ε, δ) guarantee for the record under audit, over the whole training."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import Recipe
from vestige.defences.accounting import Schedule, noise_multiplier
from vestige.defences.noise import normal, uniform
from vestige.records.starts import Starts
from vestige.runtime.parts import Defence
from vestige.training.ppo.loop import Demands, PPOLoop
from vestige_analysis.errors import UserError
from vestige_analysis.results.privacy import Privacy

if TYPE_CHECKING:
    from vestige.training.ppo.learner import Gradients, PPOLearner
    from vestige.training.ppo.runner import ColumnRunner

NOISE: dict[str, Any] = {"sigma": None, "epsilon": 8.0, "delta": 1e-5, "clip": 0.1, "repeatable": False}
USUAL_STEPS = 128  # for each sampled map, unless its episodes are shorter


class MapDP(Defence, PPOLoop):
    """DP-SGD samples maps, clips each map's whole gradient, and takes one noisy step a round."""

    protects = ("maps",)
    defaults: ClassVar = NOISE | {"unit": "map", "maps_per_round": 128, "steps_per_map": None, "learning_rate": 0.02}
    prefers: ClassVar = {"records.membership": "coin"}  # for the lower bound beside the claimed ε
    why_fixed_frames = (
        "stopping at a return reads the members outside the clip, so training takes all of recipe.max_frames"
    )

    def demands(self) -> Demands:
        return {
            "recipe.standardise_advantages": (False, "through the batch's mean, one map would move all the others"),
            "recipe.attempts": (1, "choosing a seed by its return reads the members outside the clip"),
        }

    def prepare(self, recipe: Recipe, public: Starts, members: int, pool: int) -> None:
        settings, nominal = self.settings, members  # never the true count, which one map changes
        assert settings.maps_per_round and settings.delta and settings.clip
        self._expected, self._clip = min(settings.maps_per_round, nominal), settings.clip
        self._steps = settings.steps_per_map or min(public.task.step_limit, USUAL_STEPS)
        rounds = recipe.max_frames // self.frames_per_round(recipe)
        if not rounds:
            raise UserError("recipe.max_frames is less than one round of defense.maps_per_round x steps_per_map")
        self._schedule = Schedule(self._expected / nominal, rounds, settings.delta)
        self._sigma = noise_multiplier(self._schedule, settings, nominal)

    def training_facts(self) -> dict[str, Any]:
        return super().training_facts() | {"sampling_rate": self._schedule.rate, "noise_multiplier": self._sigma}

    def privacy(self) -> Privacy:
        return self._schedule.claim(self._sigma, "map", guarantee=not self.settings.repeatable)

    def frames_per_round(self, recipe: Recipe) -> int:
        """The expected number. The true one would tell the size of the sample."""
        return self._expected * self._steps

    def start(self, learner: "PPOLearner", runner: "ColumnRunner") -> None:
        # At a steady rate the noise goes on shaking a learned policy, and now and then wrecks it.
        self._rates = iter(np.linspace(self.settings.learning_rate or 0, 0, self._schedule.steps, endpoint=False))
        if not self.settings.repeatable:
            # The maps share this stream. If it could be replayed, one map would visibly shift the others' episodes.
            runner.rng = np.random.default_rng()

    def sample(self, learner: "PPOLearner", runner: "ColumnRunner") -> Arrays:
        learner.set_learning_rate(float(next(self._rates)))  # and no round can follow those that ε pays for
        chosen = np.flatnonzero(uniform(len(runner.records), self._seeded(learner)) < self._schedule.rate)
        return runner.sample_afresh(chosen, self._steps) if len(chosen) else {}

    def snapshot(self, runner: "ColumnRunner") -> dict[str, Any]:
        """Never the episodes: they would show the round's sample."""
        return runner.get_state() if self.settings.repeatable else {}

    def resume(self, runner: "ColumnRunner", state: dict[str, Any], rounds: int) -> None:
        self._rates = iter(list(self._rates)[rounds:])
        runner.set_state(state)

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        total = self.clipped_sum(learner, columns)
        noise = self._sigma * self._clip * normal(len(total), self._seeded(learner))
        yield learner.as_gradients((total + noise) / self._expected)

    def clipped_sum(self, learner: "PPOLearner", columns: Arrays) -> np.ndarray:
        """The update before the noise. Each map's rows lie together, and its advantages come from them alone."""
        total = np.zeros(sum(parameter.numel() for parameter in learner.actor_critic.parameters()))
        maps = np.arange(len(columns.get("actions", ()))).reshape(-1, self._steps)
        for batch in learner.batches(columns, maps) if len(maps) else ():
            (gradient,) = (tensor.numpy() for tensor in learner.gradient(batch).values())
            if np.isfinite(norm := np.linalg.norm(gradient)):  # a map whose numbers overflow adds nothing
                total += gradient * min(1, self._clip / (norm + 1e-12))
        return total

    def _seeded(self, learner: "PPOLearner") -> np.random.Generator | None:
        return learner.rng if self.settings.repeatable else None
