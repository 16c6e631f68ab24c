"""The job of running one attack. It is given the shadows' memberships, and never the targets'."""

import hashlib
import pickle
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vestige import plugins
from vestige.jobs import Progress
from vestige.store import Entry, content_key
from vestige_analysis.attacks import ATTACKS, ATTACKS_VERSION
from vestige_analysis.errors import UserError
from vestige_analysis.signals import Scores, Shadow, Signals


@dataclass(frozen=True, eq=False)
class Attacking:
    label: str  # the attack's name
    code: bytes | None  # a user's own attack, from `plugins.pack`
    shadows: list[Shadow]
    targets: list[Signals]
    probes: list[str]  # the keys of the probes behind the signals
    seed: int

    @cached_property
    def key(self) -> str:
        return content_key(
            "attacks",
            version=ATTACKS_VERSION,
            name=self.label,
            code=self.code and hashlib.sha256(self.code).hexdigest(),
            probes=self.probes,
            member=[np.packbits(shadow.member).tobytes().hex() for shadow in self.shadows],
            seed=self.seed,
        )

    def run(self) -> Iterator[Progress | Entry]:
        # Each attack has its own random stream, so adding one changes no other's scores.
        arguments = self.shadows, self.targets, np.random.default_rng([self.seed, zlib.crc32(self.label.encode())])
        if self.code is None:
            scores = ATTACKS[self.label](*arguments)
        else:
            try:
                scores = pickle.loads(self.code)(*arguments)  # packed by this run's driver, never read from a file
            except Exception as error:
                raise UserError(f"the attack {self.label} failed: {plugins.describe(error)}") from None
        facts = {"threshold": scores.threshold, "needs": scores.needs, "description": scores.description}
        yield Entry({"values": scores.values}, facts)


def scores_in(attack: Entry) -> Scores:
    return Scores(attack.arrays["values"], **attack.facts)
