"""Train a shadow with the user's own function. Such an agent has no format to be stored in, so its signals are."""

import hashlib
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from vestige.agents.advantages import Estimator
from vestige.agents.formats import as_agent
from vestige.agents.formats.network import Network
from vestige.agents.model import Hints
from vestige.agents.outside import OutsideAgent
from vestige.probes.log_signals import probe_log
from vestige.probes.played import probe_starts, without_flat_critic
from vestige.records.logs.dataset import Dataset
from vestige.records.starts import Starts
from vestige.records.tasks import open_task, with_array_observations
from vestige.records.trajectories import Trajectories
from vestige.runtime import plugins
from vestige.runtime.store import Entry, content_key
from vestige.training.trainer import Spec, Trainer
from vestige_analysis.errors import UserError

# Raise this when a change makes the same function and records give other signals.
SHADOW_VERSION = 1
# A pickle holds a module's path, so Vestige's own wrapper goes into the key by a fixed hash.
PINNED = {pickle.dumps(with_array_observations): "1529751c6f926558e8170fca00a52a862a61064d5ddf0b1ca8ea3ff906ae2c05"}


@dataclass(frozen=True, eq=False)
class FunctionTrainer(Trainer):
    code: bytes
    pool: Starts  # all the records on which it is probed
    files: list[bytes]  # their contents, since a worker may have no disk in common with the driver
    rollouts: int
    hints: Hints
    gae_lambda: float  # the audited agent's, and so most likely the shadows'
    steps: int = 0

    def member(self, spec: Spec) -> np.ndarray:
        return np.isin(self.pool.ids, spec.records.ids)

    def key(self, spec: Spec) -> str:
        source, wrappers = self.pool.task.source, self.pool.task.wrappers
        code = [self.code, source if isinstance(source, bytes) else repr(source).encode(), *wrappers, *self.files]
        hashes = [PINNED.get(part) or hashlib.sha256(part).hexdigest() for part in code]
        how = [self.member(spec).tolist(), self.rollouts, spec.seed, self.pool.task.imposed_limit]
        if self.hints.told or self.gae_lambda != Estimator().gae_lambda:
            how += [self.hints.told, self.gae_lambda]
        records = [[one.id, one.seed] for one in self.pool]
        return content_key("probes", SHADOW_VERSION, code=hashes, records=records, how=how)

    def fit(self, spec: Spec) -> Iterator[Entry]:
        with tempfile.TemporaryDirectory() as scratch:
            copies, member = list(self.pool), self.member(spec)
            for number, content in enumerate(self.files):
                (file := Path(scratch, str(number), Path(str(copies[number].file)).name)).parent.mkdir()
                file.write_bytes(content)
                copies[number] = replace(copies[number], file=file)
            task = self.pool.task
            pool = Starts(copies, task=open_task(task.source, task.imposed_limit, task.wrappers, copies[0].file))
            members = [str(one.file) if one.file else one.seed for one in pool.where(member)]
            with _trained(self.code, members, spec, self.hints) as (agent, hints):
                agent.fit(pool.task, hints, copies[0].file)
            arrays = without_flat_critic(probe_starts(agent, pool, self.rollouts, np.random.default_rng(spec.seed)))
        yield Entry(arrays, {"outcome": f"return {arrays['returns'][member].mean():.3g} on its members"})


@dataclass(frozen=True, eq=False)
class LogFunctionTrainer(Trainer):
    code: bytes
    pool: Trajectories  # on which it is probed
    hints: Hints
    probe_seed: int
    steps: int = 0

    def key(self, spec: Spec) -> str:
        how = {
            "code": hashlib.sha256(self.code).hexdigest(),
            "seeds": [spec.seed, self.probe_seed],
            "hints": self.hints.told,
        }
        return content_key("probes", SHADOW_VERSION, trajectories=spec.records.identity, pool=self.pool.identity, **how)

    def fit(self, spec: Spec) -> Iterator[Entry]:
        agent = trained_on_log(self.code, self.hints, spec, self.pool)
        # `saw` lets `purge` find what derives from a removed episode.
        saw = sorted({*spec.records.ids, *self.pool.ids})
        yield Entry(probe_log(agent, self.pool, self.probe_seed), {"saw": saw, "outcome": "done"})


def trained_on_log(code: bytes, hints: Hints, spec: Spec, asked_about: Trajectories) -> OutsideAgent:
    with _trained(code, as_episodes(spec.records), spec, hints) as (agent, hints):
        return agent.fit_log(Dataset("log", [*asked_about]), hints)


def as_episodes(trajectories: Trajectories) -> list[SimpleNamespace]:
    """What a user's function is given of a log."""
    return [
        SimpleNamespace(
            observations=one.observations[: len(one)].copy(),
            actions=one.actions.copy(),
            rewards=one.rewards[:, None].copy(),
            terminated=one.terminated,
        )
        for one in trajectories
    ]


@contextmanager
def _trained(code: bytes, records: list[Any], spec: Spec, hints: Hints) -> Iterator[tuple[OutsideAgent, Hints]]:
    """The function's agent, with the hints that apply to it. Whatever fails meanwhile is put down to the function."""
    try:
        torch.default_generator.manual_seed(spec.seed)
        agent = as_agent(pickle.loads(code)(records, spec.seed))  # packed by this run's driver
        yield agent, hints if isinstance(agent.model, Network) else replace(hints, outputs={}, rescale_actions=None)
    except Exception as error:
        raise UserError(f"--trainer failed on {spec.label}: {plugins.describe(error)}") from None
