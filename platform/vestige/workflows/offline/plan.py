"""The plan of an offline study: which agent trains on whose episodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vestige.defences.offline import OfflineDefence, offline_defence
from vestige.probes.own_signals import find_signals
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import OWN, Task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.jobs import Job
from vestige.runtime.plugins import Plugin
from vestige.runtime.seeds import derived, stream
from vestige.runtime.settings import merged, validated
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.ppo.defence import Defense
from vestige.training.trainer import Spec, Training
from vestige.workflows import collection
from vestige.workflows.attacks import NamedAttack, find_attacks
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
    defence: OfflineDefence
    twin: "Plan | None" = None  # the same study without the defence
    prefix: str = ""  # of its agents' labels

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
            names = {number: log.owners.get(one.id, listed[one.id]) for number, one in zip(owner, log, strict=True)}
            episodes, owner = [*log.where(owner < sizes.pool)], owner[owner < sizes.pool]
        else:
            episodes, owner = [*collected], np.arange(len(collected)) // self.config.data.episodes_per_owner
            names = {number: str(number) for number in range(sizes.pool)}
        for place in np.flatnonzero(owner < sizes.canaries):  # no agent can guess these actions from other episodes
            shuffled = stream(seed, Stream.CANARIES, int(place)).permutation(episodes[place].actions)
            episodes[place] = replace(episodes[place], actions=shuffled)
        owners = {one.id: str(number) for one, number in zip(episodes, owner, strict=True)}
        return Pool(Trajectories(episodes, owners), owner, [names[number] for number in range(sizes.pool)])

    def trainings(self, pool: Pool) -> list[Training]:
        config = self.config
        paths = [("target", Stream.TARGET_TRAINING, number) for number in range(config.targets)]
        paths += [("shadow", Stream.SHADOW_TRAINING, number) for number in range(config.shadows)]
        specs = [
            Spec(f"{self.prefix}{name} {n + 1}", pool.episodes.where(own[pool.owner]), derived(config.seed, path, n))
            for (name, path, n), own in zip(paths, self.member, strict=True)
        ]
        return [*self.defence.jobs(dict(enumerate(specs))).values()]

    def summary(self) -> str:
        config = self.config
        sizes = f"targets {config.targets}, shadows {config.shadows}, owners {config.records.pool:,}"
        head = f"{config.agent.algorithm} on {self.task.spec.id} ({sizes})"
        head += f", with {config.defense.kind} and without" * bool(self.twin)
        return "\n".join([head, *(self.dataset.notes if self.dataset else ())])


def make_plan(preset: Mapping[str, Any], user: Mapping[str, Any], notify: Callable[[str], object]) -> Plan:
    config = validated(Config, merged(preset, user))
    sizes, kind = config.records, offline_defence(config.defense.kind, config.parameters)
    settings = config.defense.model_copy(update=own_keys(config.defense, kind.defaults, {*flattened(user)}, notify))
    task, dataset = open_source(config.data, config.task, config.step_limit, config.agent.algorithm, config.parameters)
    if not dataset:
        collection.check_size(task, sizes.pool * config.data.episodes_per_owner)
    elif (owners := dataset.usable.units.max() + 1) < sizes.pool:
        raise UserError(f"records.members and non_members need {sizes.pool:,} owners, and the dataset has {owners:,}")
    if config.gpus and kind.fit is not OfflineDefence.fit:
        raise UserError(f"{settings.kind} trains only on the CPU, and device is {config.device}: set device=cpu")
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
    attacks, signals = find_attacks(config.attacks, config.parameters), find_signals(config.signals, config.parameters)
    if not ((audited := member[: config.targets, : sizes.audited]).sum(1).min() > 1 < (~audited).sum(1).min()):
        raise UserError("records.audited leaves a target with fewer than 2 owners on one side. Raise it")
    defence = kind(plain, settings, sizes.members, named=not dataset or bool(dataset.owners))
    plan = Plan(config, task, dataset, member, attacks, signals, defence)
    twin = replace(plan, defence=OfflineDefence(plain, Defense(), sizes.members), prefix="twin of ")
    return plan if settings.kind == "none" else replace(plan, twin=twin)
