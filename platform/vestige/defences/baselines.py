"""The plain remedies that any defence has to beat."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import Recipe
from vestige.training.ppo.defence import Defence

if TYPE_CHECKING:
    from vestige.training.ppo.learner import Gradients, PPOLearner


class ActorOnly(Defence):
    """The agent trains as usual, and its critic is not released."""

    access = "probabilities"


class ActionsOnly(Defence):
    """The agent trains as usual, and stays behind a service that answers only with the actions that it draws."""

    access = "actions"


class EarlyStopping(Defence):
    """The agent stops after a share of its twin's frames."""

    defaults: ClassVar = {"share": 0.4}

    def frames(self, recipe: Recipe) -> tuple[int, int]:
        frames = max(recipe.frames_per_round, int((self.settings.share or 0) * recipe.max_frames))
        return frames, frames


class WeightDecay(Defence):
    """Every step shrinks all weights by the learning rate times the decay, as AdamW does."""

    defaults: ClassVar = {"decay": 0.3}

    def gradients(self, learner: "PPOLearner", columns: Arrays) -> Iterator["Gradients"]:
        for gradients in super().gradients(learner, columns):
            for weights in gradients:
                weights.data.mul_(1 - learner.config.recipe.learning_rate * (self.settings.decay or 0))
            yield gradients
