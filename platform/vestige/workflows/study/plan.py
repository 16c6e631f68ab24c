"""The plan: which agent trains on which records. It follows from the config alone."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from vestige.defences import defence_for
from vestige.records.grids import unusual
from vestige.records.starts import Starts, draw_starts
from vestige.records.tasks import Task
from vestige.runtime.seeds import stream
from vestige.training.ppo.defence import Defence
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Spec, Training
from vestige.workflows.attacks import NamedAttack
from vestige.workflows.study.config import Config
from vestige.workflows.study.memberships import Stream, memberships
from vestige_analysis.signals import within


@dataclass(frozen=True)
class Plan:
    config: Config
    pool: Starts
    public: Starts
    specs: list[Spec]  # the targets, then the shadows. Each trains on its members, unless it is a null control's target
    member: np.ndarray  # (specs, pool)
    attacks: list[NamedAttack]  # those that apply to what is released
    defence: Defence
    twin: "Plan | None" = None  # the same study without the defence

    @property
    def task(self) -> Task:
        return self.pool.task

    def trainings(self) -> dict[str, Training]:
        trainer = PPOTrainer(self.config.recipe, self.defence, self.config.gpus)
        return trainer.jobs({spec.label: spec for spec in self.specs})

    def summary(self) -> str:
        path = "the compiled simulator" if self.task.family else "Gymnasium"
        goal = self.config.recipe.target_return
        criterion = "to the cap on frames; set recipe.target_return, or the verdict will be inconclusive"
        criterion = criterion if goal is None else f"to a return of {goal:g}"
        if self.twin and self.defence.changes_training:
            criterion = (
                f"with {self.config.defense.kind} and without, the latter for {self.config.recipe.max_frames:,} frames"
            )
        sizes = f"targets {self.config.targets}, shadows {self.config.shadows}, records {len(self.pool)}"
        return f"{self.config.task} on {path} ({sizes}), training {criterion}"


def make_plan(config: Config, task: Task) -> Plan:
    """More targets or shadows leave the earlier ones as they were, so the store serves those."""
    sizes, defence = config.records, defence_for(config.defense)
    attacks = [*map(NamedAttack.find, config.attacks)]
    counts = [sizes.pool, sizes.public, sizes.pool * config.null_control, config.defense.public_records or 0]
    starts = draw_starts(task, sum(counts), stream(config.seed, Stream.RECORDS))
    pool, public, decoys, for_defence = (starts[a:b] for a, b in itertools.pairwise(np.cumsum([0, *counts])))
    planted = [unusual(pool[n], stream(config.seed, Stream.CANARIES, n)) for n in range(sizes.canaries)]
    pool = replace(pool, records=[*planted, *pool[sizes.canaries :]])
    defence.prepare(config.recipe, for_defence, sizes.members, sizes.pool)

    def spec(label: str, records: Starts, *path: int) -> Spec:
        seeds = [int(stream(config.seed, *path, attempt).integers(2**32)) for attempt in range(config.recipe.attempts)]
        return Spec(label, records, seeds[0], seeds[1:])

    member, source = memberships(sizes, config.seed, config.targets, config.shadows), decoys or pool
    targets, shadows = np.split(member, [config.targets])
    specs = [spec(f"target {n + 1}", source.where(own), Stream.TARGET_TRAINING, n) for n, own in enumerate(targets)]
    specs += [spec(f"shadow {n + 1}", pool.where(own), Stream.SHADOW_TRAINING, n) for n, own in enumerate(shadows)]
    plan = Plan(config, pool, public, specs, member, attacks, defence)
    if config.defense.kind == "none":
        return plan
    twin = replace(plan, specs=[replace(one, label=f"twin of {one.label}") for one in specs], defence=Defence())
    return replace(plan, attacks=[attack for attack in attacks if within(attack.needs, defence.access)], twin=twin)
