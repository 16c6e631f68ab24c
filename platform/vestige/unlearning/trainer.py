"""The trainer that applies an unlearning method to a copy of a spec's parent."""

import hashlib
import pickle
import pkgutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from vestige.agents.d3rlpy import encoders
from vestige.runtime import plugins
from vestige.runtime.jobs import Progress
from vestige.runtime.store import Entry, content_key
from vestige.training.d3rlpy.trainer import TRAINING_VERSION, provenance
from vestige.training.trainer import Spec, Trainer
from vestige.unlearning import Method
from vestige_analysis.errors import UserError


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
        code = hashlib.sha256(b"".join([self.method.code, *self.encoders])).hexdigest()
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
        data = {"retained": spec.records.identity, "forgotten": spec.forgotten.identity}
        return content_key("agents", TRAINING_VERSION, parent=spec.parent.facts["sha256"], **data, **how)

    def fit(self, spec: Spec) -> Iterator[Progress | Entry]:
        from vestige.agents.d3rlpy import algos  # only workers pay for importing d3rlpy
        from vestige.unlearning.request import Request

        assert spec.parent
        encoders.unpack(self.encoders)
        copy, rng = partial(algos.unpack, spec.parent, spec.seed, self.gpu), np.random.default_rng(spec.seed)
        code, name = self.method.code, str(self.method.function)
        function = pickle.loads(code) if code else pkgutil.resolve_name(name)  # what the driver packed
        request = Request(copy(), copy, list(spec.records), list(spec.forgotten), self.steps, rng, self.keep_bounds)
        start = time.perf_counter()
        try:
            steps = function(request, **self._read)
            for done, _ in enumerate(steps if isinstance(steps, Iterator) else (), 1):
                yield Progress(done / self.steps, f"{done:,} updates")
        except Exception as error:
            if code:
                raise UserError(f"the method {name} failed: {plugins.describe(error)}") from None
            raise
        saw = [*spec.parent.facts["saw"], *spec.records.ids, *spec.forgotten.ids]
        yield algos.pack(request.agent, **provenance(start, saw))

    @property
    def _read(self) -> dict[str, Any]:
        return {key: self.settings[key] for key in self.method.reads}
