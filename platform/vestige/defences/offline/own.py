"""A user's own `vestige.Defence`, as a defence of an agent that learns from a log."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from vestige.defences.offline.defence import OfflineDefence
from vestige.defences.own import Hooks
from vestige.runtime.jobs import Progress
from vestige.runtime.plugins import Parameters
from vestige.runtime.store import Entry
from vestige.training.trainer import Spec
from vestige_analysis.errors import UserError


def own_defence(name: str, parameters: Parameters) -> type[OfflineDefence]:
    hooks = Hooks(name, parameters)
    for hook in sorted(hooks.overridden - {"records", "weights"}):
        raise UserError(f"the defence {name} overrides `{hook}`. On a log, a defence has only `records` and `weights`")

    class OwnDefence(OfflineDefence):
        access: ClassVar = hooks.access
        description = hooks.description

        def key(self, spec: Spec) -> str:
            return self.own_key(spec, code=hooks.plugin.identity)

        def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
            from vestige.agents.d3rlpy import algos  # only workers pay for importing d3rlpy

            for news in self.plain.fit(replace(spec, records=hooks.records(spec.records, spec.seed)), *checkpoint):
                if isinstance(news, Progress):
                    yield news
            assert isinstance(news, Entry)
            networks = algos.networks(algos.unpack(news))
            weights = {name: array for name, array in news.arrays.items() if name.partition("/")[0] in networks}
            changed = hooks.weights(hooks.made(), weights, np.random.default_rng([spec.seed, 3]))
            agent = algos.unpack(Entry({**news.arrays, **changed}, news.facts))
            yield algos.pack(agent, **news.facts | {"saw": sorted({*news.facts["saw"], *spec.records.ids})})

    return OwnDefence
