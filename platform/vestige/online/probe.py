"""The job of probing one agent on a list of records. It does not know which of them are members."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vestige.jobs import Progress
from vestige.online.defences import Defence
from vestige.online.recipes import Recipe
from vestige.online.records import Record, identify
from vestige.online.tasks import Task
from vestige.store import Arrays, Entry, content_key
from vestige_analysis.signals import Signals

# Raise this when a change makes the same agent and records give other signals.
PROBE_VERSION = 1
QUERIES = 32


@dataclass(frozen=True, eq=False)
class Probe:
    label: str
    task: Task
    recipe: Recipe
    weights: Arrays
    records: list[Record]
    rollouts: int
    returns_only: bool = False
    defence: Defence = field(default_factory=Defence)
    repeated: bool = False  # ask for each value many times

    @cached_property
    def key(self) -> str:
        noise = self.defence.release_facts()
        return content_key(
            "probes",
            version=PROBE_VERSION,
            task=self.task.spec.id,
            step_limit=self.task.step_limit,
            recipe=self.recipe.model_dump(exclude={"base", "attempts"}),
            weights=self._weights_hash,
            records=identify(self.task, self.records),
            rollouts=self.rollouts,
            returns_only=self.returns_only,
            **(noise | {"queries": QUERIES if self.repeated else 1} if noise else {}),
        )

    def run(self) -> Iterator[Progress | Entry]:
        # Only workers pay for importing RLlib.
        from vestige.online.exact_signals import exact_signals
        from vestige.online.module import ActorCritic
        from vestige.online.rollouts import roll_out

        module = ActorCritic.create(self.task, self.recipe)
        module.set_state(dict(self.weights))
        rng = np.random.default_rng(int(self._weights_hash, 16))
        noise = rng.spawn(1)[0]  # apart from the actions' stream, so that both kinds of probe see the same episodes

        def ask(values: np.ndarray) -> np.ndarray:
            if not (self.repeated and self.defence.release_facts()):
                return self.defence.values(values, noise)
            return commonest(self.defence.values(np.repeat(values[:, None], QUERIES, axis=1), noise))

        waves, played = [], 0
        for wave in roll_out(self.task, self.recipe, module, self.records, self.rollouts, rng, ask):
            waves.append(wave)
            played += len(wave["lengths"])
            yield Progress(played / (len(self.records) * self.rollouts))
        arrays = {name: np.concatenate([wave[name] for wave in waves]) for name in waves[0]}
        for name in "returns", "lengths":
            arrays[name] = arrays[name].reshape(-1, self.rollouts)
        if self.returns_only:
            arrays = {"returns": arrays["returns"]}
        elif self.task.family:
            arrays |= exact_signals(self.task, self.recipe, module, self.records, ask)
        yield Entry(arrays, {})

    @cached_property
    def _weights_hash(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(self.weights.items()))).hexdigest()


def commonest(answers: np.ndarray) -> np.ndarray:
    """In each row, a value that came back twice, as only an exact one does. Failing that the least: noise adds."""
    answers = np.sort(answers, axis=1)
    return answers[np.arange(len(answers)), (answers[:, 1:] == answers[:, :-1]).argmax(1)]


def signals_in(probe: Entry) -> Signals:
    """An array named `policy.x` or `critic.x` becomes the item `x` of that field."""
    fields: dict[str, Any] = {"policy": {}, "critic": {}}
    for name, array in sorted(probe.arrays.items()):
        group, _, item = name.rpartition(".")
        (fields[group] if group else fields)[item] = array
    return Signals(**fields)
