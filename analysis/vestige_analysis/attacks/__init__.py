"""Attacks: pure functions from labelled shadows and unlabelled targets to one score per target and record."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from vestige_analysis.attacks.critic_dnn import critic_dnn
from vestige_analysis.attacks.logistic import critic_lr, return_only
from vestige_analysis.signals import Scores, Shadow, Signals

Attack = Callable[[Sequence[Shadow], Sequence[Signals], np.random.Generator], Scores]
ATTACKS: dict[str, Attack] = {
    "critic-lr": critic_lr,
    "critic-dnn": critic_dnn,
    "return-only": return_only,
}


def run_attacks(
    names: Sequence[str], shadows: Sequence[Shadow], targets: Sequence[Signals], rng: np.random.Generator
) -> dict[str, Scores]:
    """Each attack has its own random stream, so adding one changes no other's scores."""
    seed = int(rng.integers(2**63))
    return {
        name: ATTACKS[name](shadows, targets, np.random.default_rng([seed, zlib.crc32(name.encode())]))
        for name in names
    }
