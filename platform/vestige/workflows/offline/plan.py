"""The plan of an offline study: which agent trains on whose episodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from vestige.defences import defence_for
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import OWN, Task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.jobs import Job
from vestige.runtime.parts import Defence
from vestige.runtime.plugins import Plugin
from vestige.runtime.seeds import derived, stream
from vestige.runtime.settings import merged, validated
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Sizes, Spec, Trainer
from vestige.workflows import collection
from vestige.workflows.evaluate.attacks import NamedAttack, find_attacks
from vestige.workflows.evaluate.probing import find_signals
from vestige.workflows.offline.config import Config
from vestige.workflows.study.defended import own_keys
from vestige.workflows.study.memberships import Stream, memberships
from vestige.workflows.unlearning.source import open_source
from vestige_analysis.errors import UserError
from vestige_analysis.results import flattened


@dataclass(frozen=True, eq=False)
class Pool:
    """The episodes of the pool's owners. The planted owners have the first numbers, and the audited the next."""

    episodes: Trajectories
    owner: np.ndarray
    names: list[str]


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config
    task: Task
    dataset: Dataset | None  # None if the study collects its own
    member: np.ndarray  # (targets and then shadows, owners)
    attacks: list[NamedAttack]
    signals: list[Plugin]
    trainer: Trainer
    twin: "Plan | None" = None  # the same study without the defence
    prefix: str = ""  # of its agents' labels

    @property
    def defence(self) -> Defence:
        return self.trainer.defence

    def collections(self) -> dict[range, Job]:
        data, seed = self.config.data, derived(self.config.seed, Stream.RECORDS)
        parts = [] if self.dataset else collection.parts(self.config.records.pool * data.episodes_per_owner)
        return {part: collection.collection_job(self.task, part, data.noise, seed) for part in parts}

    def pool(self, collected: Sequence[Trajectory]) -> Pool:
        sizes, seed = self.config.records, self.config.seed
        if self.dataset:
            log, units = self.dataset.usable, self.dataset.usable.units
            owner = stream(seed, Stream.RECORDS).permutation(units.max() + 1)[units]
            listed = dict(zip(Trajectories(self.dataset.trajectories).ids, self.dataset.ids, strict=True))
            names = {
                number: log.owners.get(episode.id, listed[episode.id])
                for number, episode in zip(owner, log, strict=True)
            }
            episodes, owner = [*log.where(owner < sizes.pool)], owner[owner < sizes.pool]
        else:
            episodes, owner = [*collected], np.arange(len(collected)) // self.config.data.episodes_per_owner
            names = {number: str(number) for number in range(sizes.pool)}
        for place in np.flatnonzero(owner < sizes.canaries):  # no agent can guess these actions from other episodes
            shuffled = stream(seed, Stream.CANARIES, int(place)).permutation(episodes[place].actions)
            episodes[place] = replace(episodes[place], actions=shuffled)
        owners = {episode.id: str(number) for episode, number in zip(episodes, owner, strict=True)}
        return Pool(Trajectories(episodes, owners), owner, [names[number] for number in range(sizes.pool)])

    def specs(self, pool: Pool) -> list[Spec]:
        """The targets, and then the shadows."""
        config = self.config
        paths = [("target", Stream.TARGET_TRAINING, number) for number in range(config.targets)]
        paths += [("shadow", Stream.SHADOW_TRAINING, number) for number in range(config.shadows)]
        specs = []
        for (name, path, number), own in zip(paths, self.member, strict=True):
            # The pool's owners are numbered, and `purge` looks for their names.
            owners = {"owners": sorted(map(pool.episodes.owner_hash, compress(pool.names, own)))}
            label, seed = f"{self.prefix}{name} {number + 1}", derived(config.seed, path, number)
            specs.append(Spec(label, pool.episodes.where(own[pool.owner]), seed, marks=owners))
        return specs

    def summary(self) -> str:
        config = self.config
        sizes = f"targets {config.targets}, shadows {config.shadows}, owners {config.records.pool:,}"
        head = f"{config.agent.algorithm} on {self.task.spec.id} ({sizes})"
        if self.twin:
            head += f", with {config.defense.kind} and without"
        return "\n".join([head, *(self.dataset.notes if self.dataset else ())])


def make_plan(preset: Mapping[str, Any], user: Mapping[str, Any], notify: Callable[[str], object]) -> Plan:
    config = validated(Config, merged(preset, user))
    sizes, defence = config.records, defence_for(config.defense, config.parameters, on_log=True)
    filled = own_keys(config.defense, defence.defaults, {*flattened(user)}, notify)
    defence.settings = settings = config.defense.model_copy(update=filled)
    task, dataset = open_source(config.data, config.task, config.step_limit, config.agent.algorithm, config.parameters)
    if not dataset:
        collection.check_size(task, sizes.pool * config.data.episodes_per_owner)
    elif (owners := dataset.usable.units.max() + 1) < sizes.pool:
        raise UserError(f"records.members and non_members need {sizes.pool:,} owners, and the dataset has {owners:,}")
    config = config.model_copy(
        update={
            "task": config.task if task.spec.id == OWN else task.spec.id,
            "step_limit": task.step_limit,
            "defense": settings,
        }
    )
    longest = max([task.step_limit, *map(len, dataset.trajectories if dataset else ())])
    blueprint = config.agent.blueprint(task.observation_space.shape[0], task.action_space, longest)
    plain = OfflineTrainer(blueprint, config.agent.steps, bool(config.gpus))
    member = memberships(sizes, config.seed, config.targets, config.shadows)
    attacks, signals = (
        find_attacks(config.attacks, config.parameters, optional=True),
        find_signals(config.signals, config.parameters),
    )
    if not ((audited := member[: config.targets, : sizes.audited]).sum(1).min() > 1 < (~audited).sum(1).min()):
        raise UserError("records.audited leaves a target with fewer than 2 owners on one side. Raise it")
    trainer = defence.wrap(plain, Sizes(sizes.members, unit=dataset.usable.unit if dataset else "owner"))
    if config.gpus and not trainer.stack_size:
        raise UserError(f"{settings.kind} trains only on the CPU, and device is {config.device}: set device=cpu")
    plan = Plan(config, task, dataset, member, attacks, signals, trainer)
    twin = replace(plan, trainer=plain, prefix="twin of ")
    return plan if settings.kind == "none" else replace(plan, twin=twin)
