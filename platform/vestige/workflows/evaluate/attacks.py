"""Find and run an attack, shipped or the user's own. It is given the shadows' memberships, and never the targets'."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator

from vestige.runtime.jobs import Job
from vestige.runtime.keys import content_key
from vestige.runtime.plugins import Parameters, Plugin, is_own
from vestige.runtime.settings import Names
from vestige.runtime.store import Entry
from vestige_analysis.attacks import ATTACKS, ATTACKS_VERSION, LOG_ATTACKS_VERSION
from vestige_analysis.attacks.declaration import Attack
from vestige_analysis.errors import UserError
from vestige_analysis.signals import Access, Scores, Shadow, Signals

# The usual attacks on a log, of those that learn from shadows.
ON_LOGS = ("calibrated", "calibrated-out", "critic-dnn", "calibrated-policy", "rmia", "yang", "calibrated-behaviour")
ON_MAPS = ("calibrated", "calibrated-policy", "calibrated-behaviour")
IN_A_STUDY = [name for name, attack in ATTACKS.items() if attack.asks != "repeated"]
AS_THEY_STAND = ("critic-lr", "return-only")  # an audit scores their signals as they are, with or without shadows


def known_attacks(names: list[str]) -> list[str]:
    for name in names:
        if name not in ATTACKS and not is_own("attack", name):
            raise ValueError(f"there is no attack {name!r}; choose from {', '.join(ATTACKS)}, or module:object")
    return names


AttackNames = Annotated[Names, AfterValidator(known_attacks)]


@dataclass(frozen=True)
class NamedAttack:
    name: str
    needs: Access
    asks: str
    own: Plugin | None
    optional: bool = False  # it is left out where the agents do not show what it needs

    @classmethod
    def find(cls, name: str, parameters: Parameters | None = None) -> Self:
        own = None if name in ATTACKS else Plugin.find("attack", name, parameters)
        if not isinstance(attack := own.unbound if own else ATTACKS[name], Attack):
            raise UserError(f'attacks: {name} must say what it needs, as with @vestige_analysis.attack(needs="values")')
        return cls(name, attack.needs, attack.asks, own)

    def __call__(self, shadows: Sequence[Shadow], targets: Sequence[Signals], seed: int) -> Scores:
        if not targets[0].shows(self.needs):
            raise UserError(f"the attack {self.name} needs the agent's {self.needs}, and this agent gives none")
        # Each attack has its own random stream, so adding one changes no other's scores.
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        if not self.own:
            return ATTACKS[self.name](shadows, targets, rng)
        with self.own.blamed(
            "" if shadows else ". It was given no shadows, which take --shadows, and with --env also --trainer"
        ):
            return self.own.load()(shadows, targets, rng)

    def job(self, shadows: Sequence[Shadow], targets: Sequence[Signals], seed: int, probes: list[str]) -> Job:
        """`probes` are the keys of the entries behind the signals."""

        def run() -> Iterator[Entry]:
            yield Entry.of(vars(self(shadows, targets, seed)))

        member = [np.packbits(shadow.member).tobytes().hex() for shadow in shadows]
        how = {"name": self.name, "code": self.own and self.own.identity, "probes": probes, "member": member}
        version = LOG_ATTACKS_VERSION if targets[0].logged else ATTACKS_VERSION
        return Job(self.name, content_key("attacks", version, **how, seed=seed), run)


def find_attacks(names: Sequence[str], parameters: Parameters, optional: bool = False) -> list[NamedAttack]:
    return [replace(NamedAttack.find(name, parameters), optional=optional) for name in names]


def needs_shadows(name: str) -> bool:
    """A user's own attack may do without them."""
    return name in ATTACKS and name not in AS_THEY_STAND
