"""The plan: which agent trains on which records. It follows from the config alone."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import compress, islice

import numpy as np

from vestige import plugins
from vestige.online.config import Config
from vestige.online.defences import Defence, defence_for
from vestige.online.records import Record, draw_records
from vestige.online.tasks import Task
from vestige.seeds import stream
from vestige_analysis.attacks import ATTACKS, Attack
from vestige_analysis.errors import UserError
from vestige_analysis.signals import within


class Stream(IntEnum):
    """Independent random streams under the study's seed. The numbers decide stored keys: never change them."""

    RECORDS = 0
    TARGET_MEMBERS = 1
    SHADOW_MEMBERS = 2
    TARGET_TRAINING = 3
    SHADOW_TRAINING = 4
    ATTACKS = 5


@dataclass(frozen=True, eq=False)
class Slot:
    """A place in the study for one agent."""

    name: str
    member: np.ndarray  # for each record of the pool
    records: list[Record]  # what it trains on: its members, unless it is a null control's target
    seeds: list[int]  # one for each attempt


@dataclass(frozen=True)
class Plan:
    config: Config
    task: Task
    pool: list[Record]
    public: list[Record]
    targets: list[Slot]
    shadows: list[Slot]
    attacks: dict[str, bytes | None]  # those that apply to what is released. A user's own comes with its code
    defence: Defence
    twin: "Plan | None" = None  # the same study without the defence

    def summary(self) -> str:
        path = "the compiled simulator" if self.task.family else "Gymnasium"
        goal = self.config.recipe.target_return
        criterion = (
            f"to a return of {goal:g}"
            if goal is not None
            else "to the cap on frames; set recipe.target_return, or the verdict will be inconclusive"
        )
        if self.twin and self.defence.changes_training:
            criterion = f"for {self.config.recipe.max_frames:,} frames, with {self.config.defense.kind} and without"
        sizes = f"targets {len(self.targets)}, shadows {len(self.shadows)}, records {len(self.pool)}"
        return f"{self.config.task} on {path} ({sizes}), training {criterion}"


def make_plan(config: Config, task: Task) -> Plan:
    """More targets or shadows leave the earlier ones as they were, so the store serves those."""
    sizes, defence = config.records, defence_for(config.defense)
    attacks = {name: _attack(name) for name in config.attacks}
    code = {name: None if name in ATTACKS else plugins.pack(name) for name in attacks}
    counts = [sizes.pool, sizes.public, sizes.pool * config.null_control, config.defense.public_records or 0]
    records = iter(draw_records(task, sum(counts), stream(config.seed, Stream.RECORDS)))
    pool, public, decoys, for_defence = (list(islice(records, count)) for count in counts)
    defence.prepare(config, task, for_defence)

    def slot(role: str, number: int, member: np.ndarray, training: Stream) -> Slot:
        attempts = range(config.recipe.attempts)
        seeds = [int(stream(config.seed, training, number, attempt).integers(2**32)) for attempt in attempts]
        source = decoys if config.null_control and role == "target" else pool
        return Slot(f"{role} {number + 1}", member, list(compress(source, member)), seeds)

    targets = [slot("target", n, _target_members(config, n), Stream.TARGET_TRAINING) for n in range(config.targets)]
    shadows = [slot("shadow", n, _shadow_members(config, n), Stream.SHADOW_TRAINING) for n in range(config.shadows)]
    twin = None
    if config.defense.kind != "none":
        twins = [[replace(slot, name=f"twin of {slot.name}") for slot in slots] for slots in (targets, shadows)]
        twin = Plan(config, task, pool, public, twins[0], twins[1], code, Defence())
    applicable = {name: code[name] for name, attack in attacks.items() if within(attack.needs, defence.access)}
    return Plan(config, task, pool, public, targets, shadows, applicable, defence, twin)


def _attack(name: str) -> Attack:
    attack = ATTACKS.get(name) or plugins.load(name)
    if not isinstance(attack, Attack):
        raise UserError(f'attacks: {name} must say what it needs, as with @vestige_analysis.attack(needs="values")')
    return attack


def _target_members(config: Config, number: int) -> np.ndarray:
    sizes, rng = config.records, stream(config.seed, Stream.TARGET_MEMBERS, number)
    if sizes.membership == "exact":
        return rng.permutation(sizes.pool) < sizes.members
    member = rng.integers(sizes.pool, size=sizes.pool) < sizes.members
    if not 2 <= member.sum() <= sizes.pool - 2:
        raise UserError(
            f"the coins gave target {number + 1} {member.sum()} of the {sizes.pool} records, too few on one side: "
            "use more records, or records.membership=exact"
        )
    return member


def _shadow_members(config: Config, number: int) -> np.ndarray:
    """Successive shadows share out one shuffle of the pool, so every record is in about equally many."""
    pool, size = config.records.pool, config.records.shadow_members or config.records.members
    shuffle, part = divmod(number, pool // size)
    return stream(config.seed, Stream.SHADOW_MEMBERS, shuffle).permutation(pool) // size == part
