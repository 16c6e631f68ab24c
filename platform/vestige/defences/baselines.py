"""The plain remedies that any defence has to beat."""

from typing import ClassVar

from vestige.runtime.parts import Defence


class ActorOnly(Defence):
    """The agent trains as usual, and its critic is not released."""

    access = "probabilities"


class ActionsOnly(Defence):
    """The agent trains as usual, and stays behind a service that answers only with its actions."""

    access = "actions"


class EarlyStopping(Defence):
    """The agent stops after a share of its twin's training."""

    protects = ("maps", "logs")
    defaults: ClassVar = {"share": 0.4}

    def share_of_training(self) -> float:
        return self.settings.share


class WeightDecay(Defence):
    """Every step shrinks all weights by the learning rate times the decay, as AdamW does."""

    protects = ("maps", "logs")
    defaults: ClassVar = {"decay": 0.3}

    def weight_decay(self) -> float:
        return self.settings.decay
