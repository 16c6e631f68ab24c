"""Train a d3rlpy agent from scratch."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vestige.agents.agent import Agent
from vestige.agents.d3rlpy import Blueprint, encoders
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import News, Progress
from vestige.runtime.keys import content_key
from vestige.runtime.parts import Defence
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.defended import Defended
from vestige.training.ppo.loop import PPOLoop
from vestige.training.trainer import Sizes, Spec, Trainer
from vestige_analysis.errors import UserError

# Raise this when a change makes the same blueprint and trajectories give agents of another kind, not another draw.
TRAINING_VERSION = 1
MOST_AGENTS = 32  # each agent of a stack has its own copy of its data on the GPU


@dataclass(frozen=True, eq=False)
class OfflineTrainer(Trainer):
    """It is given unfitted scalers, so nothing but a spec's own trajectories can have shaped the agent."""

    blueprint: Blueprint
    steps: int
    gpu: bool = False
    encoders: tuple[bytes, ...] = field(init=False)
    opens_on_workers = True
    defence: Defence = field(default_factory=Defence)
    gamma: float | None = None  # for the signals of an agent's critic, in place of its own

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoders", encoders.packed(self.blueprint))

    def key(self, spec: Spec) -> str:
        how = {"blueprint": self.blueprint, "steps": self.steps, "seed": spec.seed, "gpu": self.gpu}
        how |= {"encoders": hashlib.sha256(b"".join(self.encoders)).hexdigest()} if self.encoders else {}
        return content_key("agents", TRAINING_VERSION, trajectories=spec.records.identity, **how)

    def fit(self, spec: Spec, checkpoint: Entry | None = None) -> Iterator[Progress | Entry]:
        return (news for _, news in self.fit_stack([spec], [checkpoint], "cuda" if self.gpu else "cpu"))

    def open(self, agent: Entry, records: Trajectories, seed: int = 0) -> Agent:
        from vestige.agents.formats import d3  # only workers pay for importing d3rlpy

        encoders.unpack(self.encoders)
        return d3.of_entry(agent, records, self.gamma, seed)

    def save(self, agent: Entry, folder: Path, stem: str, mark: Mapping[str, Any]) -> Path:
        from vestige.agents.d3rlpy import algos, d3_files

        d3_files.write(path := folder / f"{stem}.d3", algos.unpack(agent), **mark)
        return path

    def seconds_per_update(self, records: Trajectories) -> float:
        from vestige.training.d3rlpy.cost import seconds_per_update

        return seconds_per_update(self.blueprint, records)

    def defended(self, defence: Defence, sizes: Sizes) -> Trainer:
        kind = defence.settings.kind
        if isinstance(defence, PPOLoop):
            raise UserError(f"{kind} is a defence for agents that play, and not for one that learns from a log")
        if others := defence.hooks() - {"records", "weights"}:
            raise UserError(
                f"the defence {kind} overrides `{min(others)}`. On a log, a defence has only `records` and `weights`"
            )
        trainer = replace(self, defence=defence)
        if (share := defence.share_of_training()) is not None:
            trainer = replace(trainer, steps=max(1, int(share * self.steps)))
        if (decay := defence.weight_decay()) is not None:
            trainer = replace(trainer, blueprint=_with_adamw(self.blueprint, decay))
        return Defended(trainer, defence) if defence.hooks() else trainer

    @property
    def stack_size(self) -> int:
        return MOST_AGENTS

    def fit_stack(self, specs: Sequence[Spec], checkpoints: Sequence[Entry | None], device: str) -> News:
        from vestige.agents.d3rlpy.transitions import batches  # only workers pay for importing d3rlpy
        from vestige.training.d3rlpy.updates import can_trace, traced_updates, updates

        encoders.unpack(self.encoders)
        each = [Learning(self, *given, device == "cuda") for given in zip(specs, checkpoints, strict=True)]
        stackable, groups = len(each) > 1 and can_trace(each[0].agent), dict[Any, list[int]]()
        for number, learning in enumerate(each):
            alike = learning.agent.grad_step, str(learning.agent.observation_shape)
            groups.setdefault(alike if stackable else number, []).append(number)
        for numbers in groups.values():
            agents, rngs = [each[n].agent for n in numbers], [each[n].rng for n in numbers]
            data, left = [batches(each[n].agent, specs[n].records) for n in numbers], self.steps - agents[0].grad_step
            if stackable:
                steps = traced_updates(agents, data, left, rngs, [each[n].noise for n in numbers])
            else:
                each[numbers[0]].draw_alone()
                steps = updates(agents[0], data[0], left, rngs[0])
            began = time.perf_counter()
            for losses in steps:
                for place, number in enumerate(numbers):
                    yield number, each[number].progress(losses, place, (time.perf_counter() - began) / len(numbers))
            # One that diverged must not cost the others their training.
            entries = sorted(((n, each[n].entry()) for n in numbers), key=lambda pair: pair[1].facts["diverged"])
            for number, entry in entries:
                if entry.facts["diverged"]:
                    label = specs[number].label
                    raise UserError(f"{label} diverged: lower the learning rate, or check the dataset's scale")
                yield number, entry


def _with_adamw(blueprint: Blueprint, decay: float) -> Blueprint:
    from vestige.agents.d3rlpy.algos import config_class

    config, adamw = blueprint["config"], {"type": "adam_w", "params": {"weight_decay": decay}}
    factories = [name for name in config_class(config["type"])().serialize_to_dict() if name.endswith("optim_factory")]
    return blueprint | {"config": config | {"params": config["params"] | dict.fromkeys(factories, adamw)}}


class Learning:
    """One agent while it trains."""

    def __init__(self, trainer: OfflineTrainer, spec: Spec, checkpoint: Entry | None, gpu: bool) -> None:
        import torch

        from vestige.agents.d3rlpy import algos

        self._trainer, self._spec, self.rng = trainer, spec, np.random.default_rng(spec.seed)
        blueprint, first = trainer.blueprint, spec.records[0]
        if first.rows is not None:  # its own transformer may know more or fewer categories
            blueprint = blueprint | {"observation_shape": [*first.observations.shape[1:]]}
        self.agent = algos.unpack(checkpoint, spec.seed, gpu) if checkpoint else algos.create(blueprint, spec.seed, gpu)
        self.noise = torch.Generator("cuda" if gpu else "cpu").manual_seed(spec.seed)  # for the update's own draws
        if not gpu:  # as d3rlpy's would, they follow those of the first weights
            self.noise.set_state(torch.get_rng_state())
        if checkpoint:
            algos.advance_schedules(self.agent, checkpoint.facts.get("schedule_steps", {}))
            self.rng.bit_generator.state = checkpoint.facts["rng"]
            if len(checkpoint.arrays["noise"]) == len(self.noise.get_state()):  # and is from such a device
                self.noise.set_state(torch.tensor(checkpoint.arrays["noise"]))
        start = time.perf_counter()
        algos.fit_scalers(self.agent, spec.records)
        self._seconds = self._before = time.perf_counter() - start + (checkpoint.facts["seconds"] if checkpoint else 0)

    def draw_alone(self) -> None:
        """Outside a stack, the update draws from PyTorch's own generator."""
        from vestige.runtime.tracing.stacks import default_generator

        self.noise = default_generator(self.noise.device).set_state(self.noise.get_state())

    def progress(self, losses: Mapping[str, Any], place: int, seconds: float) -> Progress:
        """In a stack, each of the `losses` has a `place` for this agent."""
        done, self._seconds = self.agent.grad_step, self._before + seconds

        def measure() -> dict[str, float]:
            return {"updates": done} | {
                name: float(one[place] if np.ndim(one) else one) for name, one in losses.items()
            }

        return Progress(done / self._trainer.steps, f"{done:,} updates", self._snapshot, measure)

    def entry(self, **facts: Any) -> Entry:
        from vestige.agents.d3rlpy import algos

        return algos.pack(
            self.agent, **provenance(time.perf_counter() - self._seconds, self._spec.records.ids), **facts
        )

    def _snapshot(self) -> Entry:
        from vestige.agents.d3rlpy import algos

        entry = self.entry(rng=self.rng.bit_generator.state, schedule_steps=algos.schedule_steps(self.agent))
        return Entry({**entry.arrays, "noise": self.noise.get_state().numpy()}, entry.facts)


def provenance(start: float, saw: Iterable[str]) -> dict[str, Any]:
    """`saw` lists every trajectory that the agent or an ancestor was given. The verdict `exact` rests on it."""
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "saw": sorted(set(saw)), "outcome": f"done in {seconds:.1f} s"}
