"""The plain remedies that any defence has to beat."""

import copy
from dataclasses import replace
from typing import ClassVar

from vestige.defences.offline.defence import OfflineDefence


class ActorOnly(OfflineDefence):
    """The agent trains as usual, and its critic is not released."""

    access = "probabilities"


class ActionsOnly(OfflineDefence):
    """The agent trains as usual, and stays behind a service that answers only with its actions."""

    access = "actions"


class EarlyStopping(OfflineDefence):
    """The agent stops after a share of its twin's updates."""

    defaults: ClassVar = {"share": 0.4}

    def prepare(self, owners: int) -> None:
        self.steps = max(1, int((self.settings.share or 0) * self.steps))
        self.plain = replace(self.plain, steps=self.steps)


class WeightDecay(OfflineDefence):
    """Every network trains with AdamW, which shrinks its weights by the learning rate times the decay."""

    defaults: ClassVar = {"decay": 0.3}

    def prepare(self, owners: int) -> None:
        from vestige.agents.d3rlpy.algos import config_class  # d3rlpy takes seconds to import

        blueprint = copy.deepcopy(self.plain.blueprint)
        config, adamw = blueprint["config"], {"type": "adam_w", "params": {"weight_decay": self.settings.decay}}
        fields = config_class(config["type"])().serialize_to_dict()
        config["params"] |= {name: adamw for name in fields if name.endswith("optim_factory")}
        self.plain = replace(self.plain, blueprint=blueprint)
