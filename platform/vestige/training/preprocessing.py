"""A trainer behind the user's transformer, which is fitted on each agent's own records."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from vestige.agents.agent import Agent
from vestige.agents.saved import TRANSFORMER
from vestige.records.logs.preprocess import Fitted, Preprocess
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Progress
from vestige.runtime.keys import UNGUESSABLE, content_key
from vestige.runtime.store import Entry
from vestige.training.trainer import Opened, Spec, Trainer


class Preprocessing(Trainer):
    def __init__(self, inner: Trainer, preprocess: Preprocess, log: Trajectories) -> None:
        """The `log` holds all that any of its agents trains on. An agent's transformer is fitted again from it."""
        self.inner, self._preprocess, self._log = inner, preprocess, {episode.id: episode for episode in log}
        self.steps, self.defence, self.keeps_agents = inner.steps, inner.defence, inner.keeps_agents

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_log": {}}  # a worker gets its own records and no others

    def key(self, spec: Spec) -> str:
        key = content_key("agents", 1, inner=self.inner.key(spec), preprocess=self._preprocess.identity)
        return UNGUESSABLE + key if self.defence.guarantees() else key

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        return self.inner.fit(replace(spec, records=self._preprocess.fitted(spec.records)(spec.records)), *checkpoint)

    def fit_and_open(self, spec: Spec, records: Trajectories, *checkpoint: Entry) -> Iterator[Progress | Opened]:
        fitted = self._preprocess.fitted(spec.records)
        for news in self.inner.fit_and_open(replace(spec, records=fitted(spec.records)), fitted(records), *checkpoint):
            if isinstance(news, Opened):
                news.agent.preprocess = fitted
            yield news

    def open(self, agent: Entry, records: Trajectories, seed: int = 0) -> Agent:
        fitted = self.fitted_for(agent)
        opened = self.inner.open(agent, fitted(records), seed)
        opened.preprocess = fitted
        return opened

    def save(self, agent: Entry, folder: Path, stem: str, mark: Mapping[str, Any]) -> Path:
        (folder / TRANSFORMER).write_bytes(cloudpickle.dumps(self.fitted_for(agent).transformer))
        return self.inner.save(agent, folder, stem, mark)

    def seconds_per_update(self, records: Trajectories) -> float:
        return self.inner.seconds_per_update(records)

    def fitted_for(self, agent: Entry) -> Fitted:
        return self._preprocess.fitted([self._log[name] for name in agent.facts["saw"]])
