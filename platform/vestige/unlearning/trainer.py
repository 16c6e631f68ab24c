"""The trainer that applies an unlearning method to a copy of a spec's parent."""

import hashlib
import pkgutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vestige.agents.d3rlpy import encoders
from vestige.runtime.jobs import News, Progress
from vestige.runtime.keys import content_key
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import TRAINING_VERSION, provenance
from vestige.training.trainer import Spec, Trainer
from vestige.unlearning import Method


@dataclass(frozen=True, eq=False)
class Unlearner(Trainer):
    method: Method
    steps: int
    settings: Mapping[str, Any]
    gpu: bool = False
    keep_bounds: bool = True  # false if the parent's action scaler may hold the value of someone removed earlier
    encoders: tuple[bytes, ...] = ()

    @property
    def description(self) -> dict[str, Any]:
        """Its part in a store key."""
        own = self.method.own
        code = hashlib.sha256(b"".join([own.content if own else b"", *self.encoders])).hexdigest()
        return {"function": self.method.key, "steps": self.steps, "gpu": self.gpu, "code": code, **self._read}

    @property
    def own_settings(self) -> dict[str, Any]:
        """Those from which the same unlearner can be made again."""
        return {name: value for name, value in self.settings.items() if name != "forgetting_steps"}

    @property
    def updates(self) -> int:
        return self.steps * self.method.cost

    def key(self, spec: Spec) -> str:
        assert spec.parent
        how = self.description | {"seed": spec.seed} | ({} if self.keep_bounds else {"bounds": None})
        how |= {"checkpoints": [one.facts["sha256"] for one in spec.checkpoints]} if self.method.checkpoints else {}
        data = {"retained": spec.records.identity, "forgotten": spec.forgotten.identity}
        return content_key("agents", TRAINING_VERSION, parent=spec.parent.facts["sha256"], **data, **how)

    def fit(self, spec: Spec) -> Iterator[Progress | Entry]:
        from vestige.agents.d3rlpy import algos  # only workers pay for importing d3rlpy
        from vestige.unlearning.request import Request

        assert spec.parent
        encoders.unpack(self.encoders)
        own, unpack = self.method.own, partial(algos.unpack, seed=spec.seed, gpu=self.gpu)
        copy, rng = partial(unpack, spec.parent), np.random.default_rng(spec.seed)
        request = Request(
            copy(), copy, [*spec.records], [*spec.forgotten], self.steps, rng, self.keep_bounds, bool(own)
        )
        if self.method.checkpoints:
            request.checkpoints = lambda: [*map(unpack, spec.checkpoints)]
        function, start = own.load() if own else pkgutil.resolve_name(str(self.method.function)), time.perf_counter()
        with own.blamed() if own else nullcontext():
            steps = function(request, **self._read)
            for done, _ in enumerate(steps if isinstance(steps, Iterator) else (), 1):
                yield Progress(done / self.steps, f"{done:,} updates")
            saw = [*spec.parent.facts["saw"], *spec.records.ids, *spec.forgotten.ids]
            entry = algos.pack(request.agent, **provenance(start, saw))
        yield entry

    @property
    def stack_size(self) -> int:
        return 1

    def fit_stack(self, specs: Sequence[Spec], checkpoints: Sequence[Entry | None], device: str) -> News:
        return ((0, news) for news in replace(self, gpu=device == "cuda").fit(specs[0]))

    @property
    def _read(self) -> dict[str, Any]:
        return {key: self.settings[key] for key in self.method.reads}
