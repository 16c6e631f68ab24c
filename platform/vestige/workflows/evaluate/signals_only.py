"""A shadow that is needed only for its signals. The worker that trained it probes it, and the store keeps those."""

import hashlib
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vestige.agents.advantages import Estimator
from vestige.records.starts import Starts
from vestige.records.tasks import with_array_observations
from vestige.runtime.jobs import News, Progress
from vestige.runtime.keys import ARRAY_OBSERVATIONS, SHADOW_VERSION, content_key
from vestige.runtime.store import Entry
from vestige.training.function import FunctionTrainer
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Opened, Spec, Trainer
from vestige.workflows.evaluate.probing import Probe, Probing, probe_here


class SignalsOnly(Trainer):
    def __init__(self, trainer: Trainer, records: Any, probes: Sequence[Probe], probing: Probing) -> None:
        self._trainer, self._records, self._probes, self._probing = trainer, records, probes, probing
        self.steps = trainer.steps

    def key(self, spec: Spec) -> str:
        trainer, records, probing = self._trainer, self._records, self._probing
        how: dict[str, Any]
        if isinstance(trainer, PPOTrainer):
            how = {"signals_of": trainer.key(spec), "records": records.identity, "with_critic": trainer.with_critic}
            how["rollouts"] = probing.rollouts
        elif isinstance(records, Starts):
            how = self._of_a_function_on_maps(spec)
        else:
            function: Any = getattr(trainer, "inner", trainer)
            how = {"code": function.code_hash, "seeds": [spec.seed, probing.seed], "hints": function.hints.told}
            how |= {"trajectories": spec.records.identity, "pool": records.identity}
            if function is not trainer:
                how["preprocess"] = trainer.key(spec)
        if further := [probe.in_key for probe in self._probes[1:]]:
            how["further"] = further
        return content_key("probes", SHADOW_VERSION, **how)

    def sources(self, spec: Spec) -> Any:
        return spec.records + self._records

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        for news in self._trainer.fit_and_open(spec, self._records, *checkpoint):
            yield self._probed(spec, news) if isinstance(news, Opened) else news

    @property
    def stack_size(self) -> int:
        return self._trainer.stack_size

    def fit_stack(self, specs: Sequence[Spec], checkpoints: Sequence[Entry | None], device: str) -> News:
        for number, news in self._trainer.fit_stack(specs, checkpoints, device):
            if isinstance(news, Entry):
                opened = Opened(self._trainer.open(news, self._records), self._records, news.facts["outcome"])
                yield number, self._probed(specs[number], opened)
            else:
                yield number, news

    def _probed(self, spec: Spec, opened: Opened) -> Entry:
        seed = spec.seed if isinstance(self._records, Starts) else self._probing.seed
        return Entry(probe_here(opened.agent, opened.records, self._probes, seed), {"outcome": opened.outcome})

    def _of_a_function_on_maps(self, spec: Spec) -> dict[str, Any]:
        trainer, starts, task = self._trainer, self._records, self._records.task
        assert isinstance(trainer, FunctionTrainer)
        source = task.source if isinstance(task.source, bytes) else repr(task.source).encode()
        pinned = {pickle.dumps(with_array_observations): ARRAY_OBSERVATIONS}
        code = [trainer.code, source, *task.wrappers, *trainer.files.values()]
        how = [np.isin(starts.ids, spec.records.ids).tolist(), self._probing.rollouts, spec.seed, task.imposed_limit]
        if trainer.hints.told or trainer.gae_lambda != Estimator().gae_lambda:
            how += [trainer.hints.told, trainer.gae_lambda]
        hashes = [pinned.get(part) or hashlib.sha256(part).hexdigest() for part in code]
        return {"code": hashes, "records": [[start.id, start.seed] for start in starts], "how": how}
