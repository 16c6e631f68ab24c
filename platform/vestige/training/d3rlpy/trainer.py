"""Train a d3rlpy agent from scratch."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vestige.agents.d3rlpy import Blueprint, encoders
from vestige.runtime.jobs import Progress
from vestige.runtime.store import Entry, content_key
from vestige.training.trainer import Spec, Trainer
from vestige_analysis.errors import UserError

# Raise this when a change makes the same blueprint, trajectories and seed give other weights.
TRAINING_VERSION = 1


@dataclass(frozen=True, eq=False)
class OfflineTrainer(Trainer):
    """It is given unfitted scalers, so nothing but a spec's own trajectories can have shaped the agent."""

    blueprint: Blueprint
    steps: int
    gpu: bool = False
    encoders: tuple[bytes, ...] = field(init=False)
    marks: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # by label: facts by which to find it again

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoders", encoders.packed(self.blueprint))

    def key(self, spec: Spec) -> str:
        how = {"blueprint": self.blueprint, "steps": self.steps, "seed": spec.seed, "gpu": self.gpu}
        how |= {"encoders": hashlib.sha256(b"".join(self.encoders)).hexdigest()} if self.encoders else {}
        return content_key("agents", TRAINING_VERSION, trajectories=spec.records.identity, **how)

    def fit(self, spec: Spec, checkpoint: Entry | None = None) -> Iterator[Progress | Entry]:
        import torch  # only workers pay for importing these

        from vestige.agents.d3rlpy import algos
        from vestige.training.d3rlpy.updates import updates_on

        encoders.unpack(self.encoders)
        rng, noise = np.random.default_rng(spec.seed), torch.cuda if self.gpu else torch
        if checkpoint:
            agent = algos.unpack(checkpoint, spec.seed, self.gpu)
            algos.advance_schedules(agent)
            rng.bit_generator.state = checkpoint.facts["rng"]
            noise.set_rng_state(torch.tensor(checkpoint.arrays["noise"]))
        else:
            agent = algos.create(self.blueprint, spec.seed, self.gpu)
        start = time.perf_counter() - (checkpoint.facts["seconds"] if checkpoint else 0)

        def snapshot() -> Entry:
            entry = algos.pack(agent, rng=rng.bit_generator.state, **provenance(start, spec.records.ids))
            return Entry({**entry.arrays, "noise": noise.get_rng_state().numpy()}, entry.facts)

        algos.fit_scalers(agent, spec.records)
        for _ in updates_on(agent, spec.records, self.steps - agent.grad_step, rng):
            yield Progress(agent.grad_step / self.steps, f"{agent.grad_step:,} updates", snapshot)
        entry = algos.pack(agent, **provenance(start, spec.records.ids), **self.marks.get(spec.label, {}))
        if entry.facts["diverged"]:
            raise UserError(f"{spec.label} diverged: lower the learning rate, or check the dataset's scale")
        yield entry


def provenance(start: float, saw: Iterable[str]) -> dict[str, Any]:
    """`saw` lists every trajectory that the agent or an ancestor was given. The verdict `exact` rests on it."""
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "saw": sorted(set(saw)), "outcome": f"done in {seconds:.1f} s"}
