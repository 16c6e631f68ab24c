"""A PPO agent that is needed only for its signals, which its worker keeps in its place."""

from collections.abc import Iterator, Sequence

import numpy as np

from vestige.agents.formats import stored
from vestige.probes.played import probe_starts
from vestige.records.starts import Starts
from vestige.runtime.jobs import News, Progress
from vestige.runtime.store import Entry, content_key
from vestige.training.own_function import SHADOW_VERSION
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec, Trainer


class Probed(Trainer):
    def __init__(self, trainer: PPOTrainer, pool: Starts, rollouts: int, with_critic: bool) -> None:
        self._trainer, self._pool, self._rollouts, self._with_critic = trainer, pool, rollouts, with_critic
        self.steps = trainer.steps

    def key(self, spec: Spec) -> str:
        how = {"records": self._pool.identity, "rollouts": self._rollouts, "with_critic": self._with_critic}
        return content_key("probes", SHADOW_VERSION, signals_of=self._trainer.key(spec), **how)

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        return (self._probed(spec, news) for news in self._trainer.fit(spec, *checkpoint))

    @property
    def stack_size(self) -> int:
        return self._trainer.stack_size

    def fit_stack(self, specs: Sequence[Spec], checkpoints: Sequence[Entry | None], device: str) -> News:
        return ((n, self._probed(specs[n], news)) for n, news in self._trainer.fit_stack(specs, checkpoints, device))

    def _probed(self, spec: Spec, news: Progress | Entry) -> Progress | Entry:
        if isinstance(news, Progress):
            return news
        task, noted = self._pool.task, {"saw": self._pool.ids} if "saw" in news.facts else {}
        agent = stored.of_entry(news, task, self._with_critic, self._trainer.recipe).fit(task, file=self._pool[0].file)
        arrays = probe_starts(agent, self._pool, self._rollouts, np.random.default_rng(spec.seed))
        return Entry(arrays, {"outcome": news.facts["outcome"]} | noted)
