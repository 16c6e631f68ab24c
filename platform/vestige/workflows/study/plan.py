"""The plan: which agent trains on which records. It follows from the config alone."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vestige.defences import defence_for
from vestige.records.grids import unusual
from vestige.records.starts import Starts, draw_starts
from vestige.records.tasks import Task
from vestige.runtime.parts import Defence
from vestige.runtime.plugins import Plugin
from vestige.runtime.seeds import stream
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Sizes, Spec, Training
from vestige.workflows.evaluate.attacks import IN_A_STUDY, NamedAttack, find_attacks
from vestige.workflows.evaluate.probing import find_signals
from vestige.workflows.study.config import Config
from vestige.workflows.study.memberships import Stream, memberships
from vestige_analysis.errors import UserError
from vestige_analysis.signals import within


@dataclass(frozen=True)
class Plan:
    config: Config
    pool: Starts
    public: Starts
    specs: list[Spec]  # the targets, then the shadows. Each trains on its members, unless it is a null control's target
    member: np.ndarray  # (specs, pool)
    attacks: list[NamedAttack]  # those that apply to what is released
    trainer: Any  # PPO, with the defence and with the code of a user's own network
    signals: list[Plugin]
    controls: list[Spec]  # for reconstruction, an agent for each target that trains on maps outside the pool
    twin: "Plan | None" = None  # the same study without the defence

    @property
    def task(self) -> Task:
        return self.pool.task

    @property
    def defence(self) -> Defence:
        return self.trainer.defence

    def trainings(self, specs: list[Spec] | None = None) -> dict[str, Training]:
        specs = self.specs if specs is None else specs
        return self.trainer.jobs({spec.label: spec for spec in specs})

    def summary(self) -> str:
        path = "the compiled simulator" if self.task.family else "Gymnasium"
        goal = self.config.recipe.target_return
        criterion = "to the cap on frames; set recipe.target_return, or the verdict will be inconclusive"
        criterion = criterion if goal is None else f"to a return of {goal:g}"
        if self.twin and self.defence.changes_training():
            criterion = (
                f"with {self.config.defense.kind} and without, the latter for {self.config.recipe.max_frames:,} frames"
            )
        sizes = f"targets {self.config.targets}, shadows {self.config.shadows}, records {len(self.pool)}"
        return f"{self.config.task} on {path} ({sizes}), training {criterion}"


def make_plan(config: Config, task: Task) -> Plan:
    """More targets or shadows leave the earlier ones as they were, so the store serves those."""
    sizes, defence = config.records, defence_for(config.defense, config.parameters)
    recipe, signals = config.recipe.with_network(config.parameters), find_signals(config.signals, config.parameters)
    usual = set(IN_A_STUDY) <= set(config.attacks)  # and so chosen-queries was not asked for by name
    names = [name for name in config.attacks if name != "chosen-queries" or task.family or not usual]
    attacks, reconstructs = find_attacks(names, config.parameters), bool(config.reconstruction.generations)
    counts = [sizes.pool, sizes.public, sizes.pool * config.null_control, config.defense.public_records or 0]
    counts += [sizes.pool * reconstructs]
    starts = draw_starts(task, sum(counts), stream(config.seed, Stream.RECORDS))
    pool, public, decoys, for_defence, strangers = (starts[a:b] for a, b in itertools.pairwise(np.cumsum([0, *counts])))
    planted = [unusual(pool[n], stream(config.seed, Stream.CANARIES, n)) for n in range(sizes.canaries)]
    pool = replace(pool, records=[*planted, *pool[sizes.canaries :]])
    plain = PPOTrainer(recipe, gpus=config.gpus)
    trainer = defence.wrap(plain, Sizes(sizes.members, sizes.pool, for_defence))

    def spec(label: str, records: Starts, *path: int) -> Spec:
        seeds = [int(stream(config.seed, *path, attempt).integers(2**32)) for attempt in range(config.recipe.attempts)]
        return Spec(label, records, seeds[0], seeds[1:])

    member, source = memberships(sizes, config.seed, config.targets, config.shadows), decoys or pool
    targets, shadows = np.split(member, [config.targets])
    specs = [spec(f"target {n + 1}", source.where(own), Stream.TARGET_TRAINING, n) for n, own in enumerate(targets)]
    specs += [spec(f"shadow {n + 1}", pool.where(own), Stream.SHADOW_TRAINING, n) for n, own in enumerate(shadows)]
    controls = [
        spec(f"control {n + 1}", strangers.where(own), Stream.CONTROL_TRAINING, n)
        for n, own in enumerate(targets)
        if reconstructs
    ]
    plan = Plan(config, pool, public, specs, member, attacks, trainer, signals, controls)
    if config.defense.kind == "none":
        return plan
    twin = replace(
        plan, specs=[replace(one, label=f"twin of {one.label}") for one in specs], trainer=plain, controls=[]
    )
    if reconstructs and not within("values", defence.access):
        raise UserError(f"reconstruction asks the critic, which {config.defense.kind} does not release")
    return replace(plan, attacks=[attack for attack in attacks if within(attack.needs, defence.access)], twin=twin)
