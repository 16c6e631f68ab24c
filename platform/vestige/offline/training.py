"""The two jobs that make an agent: training from scratch, and changing a trained one."""

import pkgutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vestige.jobs import Progress
from vestige.offline.algorithms import Blueprint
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

    @cached_property
    def key(self) -> str:
        how = {"blueprint": self.blueprint, "steps": self.steps, "seed": self.seed, "gpu": self.gpu}
        return content_key("agents", version=TRAINING_VERSION, trajectories=identify(self.trajectories), **how)

    def run(self) -> Iterator[Progress | Entry]:
        from vestige.offline import agents  # only workers pay for importing d3rlpy
        from vestige.offline.transitions import Transitions
        from vestige.offline.updates import updates

        agent, start = agents.create(self.blueprint, self.seed, self.gpu), time.perf_counter()
        agents.fit_scalers(agent, self.trajectories)
        data, rng = Transitions(agent, self.trajectories), np.random.default_rng(self.seed)
        yield from _counted(updates(agent, data, self.steps, rng), self.steps)
        entry = agents.pack(agent, **_facts(start, _ids(self.trajectories)))
        if entry.facts["diverged"]:
            raise UserError(f"{self.label} diverged: lower agent.learning_rate, or check the dataset's scale")
        yield entry


@dataclass(frozen=True, eq=False)
class Change:
    """Apply a method to a copy of `parent`."""

    label: str
    function: str
    parent: Entry
    retained: Sequence[Trajectory]
    forgotten: Sequence[Trajectory]
    steps: int
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)
    gpu: bool = False

    @cached_property
    def key(self) -> str:
        how = {"function": self.function, "steps": self.steps, "seed": self.seed, "gpu": self.gpu, **self.settings}
        data = {"retained": identify(self.retained), "forgotten": identify(self.forgotten)}
        return content_key("agents", version=TRAINING_VERSION, parent=self.parent.facts["sha256"], **data, **how)

    def run(self) -> Iterator[Progress | Entry]:
        from vestige.offline import agents
        from vestige.offline.methods.request import Request

        def copy() -> agents.Agent:
            return agents.unpack(self.parent, self.seed, self.gpu)

        method = pkgutil.resolve_name(self.function)
        request = Request(copy(), copy, self.retained, self.forgotten, self.steps, np.random.default_rng(self.seed))
        start = time.perf_counter()
        yield from _counted(method(request, **self.settings), self.steps)
        saw = {*self.parent.facts["saw"], *_ids(self.retained), *_ids(self.forgotten)}
        yield agents.pack(request.agent, **_facts(start, saw))


def _counted(steps: Iterable[None], total: int) -> Iterator[Progress]:
    for done, _ in enumerate(steps, 1):
        yield Progress(done / total, f"{done:,} updates")


def _ids(trajectories: Sequence[Trajectory]) -> set[str]:
    return {one.id for one in trajectories}


def _facts(start: float, saw: set[str]) -> dict[str, Any]:
    """`saw` lists every trajectory that the agent or an ancestor was given. The verdict `exact` rests on it."""
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "saw": sorted(saw), "outcome": f"done in {seconds:.1f} s"}
