"""The two jobs that make an agent: training from scratch, and changing a trained one."""

import hashlib
import pickle
import pkgutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vestige import plugins
from vestige.jobs import Progress
from vestige.offline.algorithms import Blueprint
from vestige.offline.methods import Method
from vestige.offline.trajectories import Trajectory, identify
from vestige.store import Entry, content_key
from vestige_analysis.errors import UserError

# Raise this when a change makes the same blueprint, trajectories and seed give other weights.
TRAINING_VERSION = 1


@dataclass(frozen=True, eq=False)
class Training:
    """It is given its own trajectories and unfitted scalers, so nothing else can have shaped the agent."""

    label: str
    blueprint: Blueprint
    trajectories: Sequence[Trajectory]
    steps: int
    seed: int
    gpu: bool = False
    marks: dict[str, Any] = field(default_factory=dict)  # facts by which to find it again

    @cached_property
    def key(self) -> str:
        how = {"blueprint": self.blueprint, "steps": self.steps, "seed": self.seed, "gpu": self.gpu}
        return content_key("agents", version=TRAINING_VERSION, trajectories=identify(self.trajectories), **how)

    def run(self, checkpoint: Entry | None = None) -> Iterator[Progress | Entry]:
        import torch  # only workers pay for importing these

        from vestige.offline import agents
        from vestige.offline.transitions import Transitions
        from vestige.offline.updates import updates

        rng, noise = np.random.default_rng(self.seed), torch.cuda if self.gpu else torch
        if checkpoint:
            agent = agents.unpack(checkpoint, self.seed, self.gpu)
            agents.advance_schedules(agent)
            rng.bit_generator.state = checkpoint.facts["rng"]
            noise.set_rng_state(torch.tensor(checkpoint.arrays["noise"]))
        else:
            agent = agents.create(self.blueprint, self.seed, self.gpu)
        start = time.perf_counter() - (checkpoint.facts["seconds"] if checkpoint else 0)

        def snapshot() -> Entry:
            entry = agents.pack(agent, rng=rng.bit_generator.state, **_facts(start, _ids(self.trajectories)))
            return Entry({**entry.arrays, "noise": noise.get_rng_state().numpy()}, entry.facts)

        agents.fit_scalers(agent, self.trajectories)
        for _ in updates(agent, Transitions(agent, self.trajectories), self.steps - agent.grad_step, rng):
            yield Progress(agent.grad_step / self.steps, f"{agent.grad_step:,} updates", snapshot)
        entry = agents.pack(agent, **_facts(start, _ids(self.trajectories)), **self.marks)
        if entry.facts["diverged"]:
            raise UserError(f"{self.label} diverged: lower the learning rate, or check the dataset's scale")
        yield entry


@dataclass(frozen=True, eq=False)
class Change:
    """Apply a method to a copy of `parent`."""

    label: str
    method: Method
    parent: Entry
    retained: Sequence[Trajectory]
    forgotten: Sequence[Trajectory]
    steps: int
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)
    gpu: bool = False

    @cached_property
    def key(self) -> str:
        how = {"function": self.method.function, "steps": self.steps, "seed": self.seed, "gpu": self.gpu, **self._read}
        how["code"] = hashlib.sha256(self.method.code).hexdigest()
        data = {"retained": identify(self.retained), "forgotten": identify(self.forgotten)}
        return content_key("agents", version=TRAINING_VERSION, parent=self.parent.facts["sha256"], **data, **how)

    def run(self) -> Iterator[Progress | Entry]:
        from vestige.offline import agents
        from vestige.offline.methods.request import Request

        def copy() -> agents.Agent:
            return agents.unpack(self.parent, self.seed, self.gpu)

        code, name = self.method.code, str(self.method.function)
        function = pickle.loads(code) if code else pkgutil.resolve_name(name)  # what the driver packed
        request = Request(copy(), copy, self.retained, self.forgotten, self.steps, np.random.default_rng(self.seed))
        start = time.perf_counter()
        try:
            steps = function(request, **self._read)
            for done, _ in enumerate(steps if isinstance(steps, Iterator) else (), 1):
                yield Progress(done / self.steps, f"{done:,} updates")
        except Exception as error:
            if code:
                raise UserError(f"the method {name} failed: {plugins.describe(error)}") from None
            raise
        saw = {*self.parent.facts["saw"], *_ids(self.retained), *_ids(self.forgotten)}
        yield agents.pack(request.agent, **_facts(start, saw))

    @property
    def _read(self) -> dict[str, Any]:
        return {key: self.settings[key] for key in self.method.reads}


def _ids(trajectories: Sequence[Trajectory]) -> set[str]:
    return {one.id for one in trajectories}


def _facts(start: float, saw: set[str]) -> dict[str, Any]:
    """`saw` lists every trajectory that the agent or an ancestor was given. The verdict `exact` rests on it."""
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "saw": sorted(saw), "outcome": f"done in {seconds:.1f} s"}
