"""The job of training one shadow with the user's own function, and probing it."""

import hashlib
import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from vestige import plugins
from vestige.release.formats import as_subject
from vestige.release.playing import probe
from vestige.release.records import Candidate, Roster
from vestige.release.world import World
from vestige.store import Entry, content_key
from vestige_analysis.errors import UserError

# Raise this when a change makes the same function and records give other signals.
SHADOW_VERSION = 1


@dataclass(frozen=True, eq=False)
class Shadowing:
    label: str
    code: bytes
    world: World
    candidates: list[Candidate]
    files: list[bytes]  # their contents, since a worker may have no disk in common with the driver
    member: np.ndarray  # its own, drawn without regard to the target's
    rollouts: int
    seed: int

    @cached_property
    def key(self) -> str:
        source = self.world.source
        code = [
            self.code,
            source if isinstance(source, bytes) else repr(source).encode(),
            *self.world.wrappers,
            *self.files,
        ]
        return content_key(
            "probes",
            version=SHADOW_VERSION,
            code=[hashlib.sha256(part).hexdigest() for part in code],
            records=[[one.record.id, one.record.seed] for one in self.candidates],
            how=[self.member.tolist(), self.rollouts, self.seed, self.world.step_limit],
        )

    def run(self) -> Iterator[Entry]:
        with tempfile.TemporaryDirectory() as scratch:
            candidates = list(self.candidates)
            for number, content in enumerate(self.files):
                (file := Path(scratch, str(number), Path(str(candidates[number].file)).name)).parent.mkdir()
                file.write_bytes(content)
                candidates[number] = replace(candidates[number], file=file)
            members = [one.name for one, chosen in zip(candidates, self.member, strict=True) if chosen]
            try:
                subject = as_subject(pickle.loads(self.code)(members, self.seed))  # packed by this run's driver
                with self.world.make(candidates[0].file) as env:
                    subject.fit(env.observation_space, env.action_space)
            except Exception as error:
                raise UserError(f"--train failed on {self.label}: {plugins.describe(error)}") from None
            arrays = probe(self.world, subject, candidates, self.rollouts, self.seed)
        yield Entry(arrays, {"outcome": f"return {arrays['returns'][self.member].mean():.3g} on its members"})


def shadow_jobs(
    train: str, count: int, world: World, roster: Roster, rollouts: int, rng: np.random.Generator
) -> list[Shadowing]:
    """Each takes as many units as the target did, in turn from shuffles, so records are IN equally often."""
    code, files = plugins.pack(train), [one.file.read_bytes() for one in roster.candidates if one.file]
    size, waiting, jobs = len(set(roster.unit[roster.member])), list[int](), []
    for number in range(count):
        if len(waiting) < size:
            waiting = list(dict.fromkeys([*waiting, *rng.permutation(roster.unit.max() + 1)]))
        member, waiting = np.isin(roster.unit, waiting[:size]), waiting[size:]
        seed = int(rng.integers(2**31))
        jobs.append(Shadowing(f"shadow {number + 1}", code, world, roster.candidates, files, member, rollouts, seed))
    return jobs
