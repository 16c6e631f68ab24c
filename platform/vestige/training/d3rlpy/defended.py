"""d3rlpy's trainer inside a defence. One that trains in a way of its own overrides `fit`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vestige.agents.agent import Agent
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Progress
from vestige.runtime.keys import UNGUESSABLE, content_key
from vestige.runtime.parts import Defence
from vestige.runtime.store import Entry
from vestige.training.trainer import Spec, Trainer

# Raise this when a change makes the same defence, trajectories and seed give other weights.
DEFENCE_VERSION = 1


class Defended(Trainer):
    def __init__(self, plain: Any, defence: Defence) -> None:
        self.plain, self.defence, self.steps = plain, defence, plain.steps

    def key(self, spec: Spec) -> str:
        how = self.defence.training_facts() | {"owners": spec.records.units.tolist()} | self.in_key()
        key = content_key("agents", DEFENCE_VERSION, plain=self.plain.key(spec), **how)
        return UNGUESSABLE + key if self.defence.guarantees() else key

    def in_key(self) -> dict[str, Any]:
        return {}

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        from vestige.agents.d3rlpy import algos  # only workers pay for importing d3rlpy

        records = self.defence.training_records(spec.records, spec.seed)
        for news in self.plain.fit(replace(spec, records=records), *checkpoint):
            if isinstance(news, Progress):
                yield news
        networks = algos.networks(algos.unpack(news))
        weights = {name: array for name, array in news.arrays.items() if name.partition("/")[0] in networks}
        changed = self.defence.weights(weights, np.random.default_rng([spec.seed, 3]))
        agent = algos.unpack(Entry({**news.arrays, **changed}, news.facts))
        yield algos.pack(agent, **news.facts | {"saw": sorted({*news.facts["saw"], *spec.records.ids})})

    def open(self, agent: Entry, records: Trajectories, seed: int = 0) -> Agent:
        return self.plain.open(agent, records, seed)

    def save(self, agent: Entry, folder: Path, stem: str, mark: Mapping[str, Any]) -> Path:
        return self.plain.save(agent, folder, stem, mark)
