"""Draw which records of a study's pool each target and each shadow trains on."""

from enum import IntEnum

import numpy as np

from vestige.runtime.seeds import stream
from vestige.workflows.study.config import Members
from vestige_analysis.errors import UserError


class Stream(IntEnum):
    """Independent random streams under the study's seed. The numbers decide stored keys: never change them."""

    RECORDS = 0
    TARGET_MEMBERS = 1
    SHADOW_MEMBERS = 2
    TARGET_TRAINING = 3
    SHADOW_TRAINING = 4
    ATTACKS = 5
    CANARIES = 6
    PROBES = 7
    CONTROL_TRAINING = 8


def memberships(sizes: Members, seed: int, targets: int, shadows: int) -> np.ndarray:
    """(targets and then shadows, pool). More of either leave the earlier ones as they were."""
    rows = [_target_members(sizes, seed, number) for number in range(targets)]
    return np.array(rows + [_shadow_members(sizes, seed, number) for number in range(shadows)])


def _target_members(sizes: Members, seed: int, number: int) -> np.ndarray:
    rng = stream(seed, Stream.TARGET_MEMBERS, number)
    if sizes.membership == "exact":
        return rng.permutation(sizes.pool) < sizes.members
    member = rng.integers(sizes.pool, size=sizes.pool) < sizes.members
    if not 2 <= member.sum() <= sizes.pool - 2:
        raise UserError(
            f"the coins gave target {number + 1} {member.sum()} of the {sizes.pool} records, too few on one side: "
            "use more records, or records.membership=exact"
        )
    return member


def _shadow_members(sizes: Members, seed: int, number: int) -> np.ndarray:
    """Successive shadows share out one shuffle of the pool, so every record is in about equally many."""
    pool, size = sizes.pool, sizes.shadow_members or sizes.members
    shuffle, part = divmod(number, pool // size)
    return stream(seed, Stream.SHADOW_MEMBERS, shuffle).permutation(pool) // size == part
