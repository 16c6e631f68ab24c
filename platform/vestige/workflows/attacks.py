"""Find and run an attack, shipped or the user's own. It is given the shadows' memberships, and never the targets'."""

import hashlib
import pickle
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator

from vestige.runtime import plugins
from vestige.runtime.jobs import Job
from vestige.runtime.settings import Names
from vestige.runtime.store import Entry, content_key
from vestige_analysis.attacks import ATTACKS, ATTACKS_VERSION
from vestige_analysis.attacks.declaration import Attack
from vestige_analysis.errors import UserError
from vestige_analysis.signals import Access, Scores, Shadow, Signals

# The usual attacks on a log, of those that learn from shadows.
ON_LOGS = ("calibrated", "calibrated-out", "critic-dnn", "calibrated-policy", "rmia", "yang", "calibrated-behaviour")


def _known(names: list[str]) -> list[str]:
    for name in names:
        if name not in ATTACKS and ":" not in name:
            raise ValueError(f"there is no attack {name!r}; choose from {', '.join(ATTACKS)}, or module:object")
    return names


AttackNames = Annotated[Names, AfterValidator(_known)]


@dataclass(frozen=True)
class NamedAttack:
    name: str
    needs: Access
    code: bytes | None  # a user's own, packed for the workers

    @classmethod
    def find(cls, name: str) -> Self:
        attack = ATTACKS.get(name) or plugins.load(name)
        if not isinstance(attack, Attack):
            raise UserError(f'attacks: {name} must say what it needs, as with @vestige_analysis.attack(needs="values")')
        return cls(name, attack.needs, None if name in ATTACKS else plugins.pack(name))

    def __call__(self, shadows: Sequence[Shadow], targets: Sequence[Signals], seed: int) -> Scores:
        if not targets[0].shows(self.needs):
            raise UserError(f"the attack {self.name} needs the agent's {self.needs}, and this agent gives none")
        # Each attack has its own random stream, so adding one changes no other's scores.
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        if self.code is None:
            return ATTACKS[self.name](shadows, targets, rng)
        try:
            return pickle.loads(self.code)(shadows, targets, rng)  # packed by this run's driver, never read from a file
        except Exception as error:
            hint = "" if shadows else ". It was given no shadows, which take --shadows, and with --env also --trainer"
            raise UserError(f"the attack {self.name} failed: {plugins.describe(error)}{hint}") from None

    def job(self, shadows: Sequence[Shadow], targets: Sequence[Signals], seed: int, probes: list[str]) -> Job:
        """`probes` are the keys of the entries behind the signals."""

        def run() -> Iterator[Entry]:
            yield Entry.of(vars(self(shadows, targets, seed)))

        code = self.code and hashlib.sha256(self.code).hexdigest()
        member = [np.packbits(shadow.member).tobytes().hex() for shadow in shadows]
        how = {"name": self.name, "code": code, "probes": probes, "member": member, "seed": seed}
        return Job(self.name, content_key("attacks", ATTACKS_VERSION, **how), run)
