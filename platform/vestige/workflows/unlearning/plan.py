"""Check a study's settings against its task and dataset, before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.d3rlpy import Blueprint
from vestige.agents.d3rlpy.settings import ALGORITHMS
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import OWN, Task
from vestige.runtime.jobs import Job
from vestige.runtime.plugins import Plugin
from vestige.runtime.seeds import derived, stream
from vestige.runtime.settings import validated
from vestige.unlearning import Method, find
from vestige.workflows import collection
from vestige.workflows.evaluate.attacks import NamedAttack, find_attacks
from vestige.workflows.evaluate.probing import find_signals
from vestige.workflows.unlearning.config import USUAL_METHODS, Config, Data
from vestige.workflows.unlearning.source import open_source
from vestige_analysis.errors import UserError
from vestige_analysis.verdicts.unlearning import CALIBRATED

DEFAULT_EPISODES = 400


class Stream(IntEnum):
    """Independent random streams under the study's seed. The numbers decide stored keys: never change them."""

    COLLECTION = 0
    POOL = 1
    SPLIT = 2
    REFERENCE_MEMBERS = 3
    AGENTS = 4
    PROBES = 5
    ATTACKS = 6


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config
    task: Task
    dataset: Dataset | None  # None if the study collects its own
    episodes: int
    forgotten: int
    unseen: int
    methods: dict[str, Method]  # with the controls
    attacks: list[NamedAttack]  # beside the calibrated one
    signals: list[Plugin]
    auditors: list[Plugin]

    def blueprint(self, steps: int) -> Blueprint:
        agent = self.config.agent.model_copy(update={"steps": steps})
        longest = max([self.task.step_limit, *map(len, self.dataset.trajectories if self.dataset else ())])
        return agent.blueprint(self.task.observation_space.shape[0], self.task.action_space, longest)

    @property
    def has_critic(self) -> bool:
        return ALGORITHMS[self.config.agent.algorithm].has_critic

    @property
    def choices(self) -> int:
        """The number of discrete actions, or 0."""
        return int(getattr(self.task.action_space, "n", 0))

    def rng(self, *path: int) -> np.random.Generator:
        return stream(self.config.seed, *path)

    def seed(self, *path: int) -> int:
        return derived(self.config.seed, *path)

    def collections(self) -> dict[range, Job]:
        noise, seed = self.config.data.noise, self.seed(Stream.COLLECTION)
        usual = self.episodes - self.forgotten - self.unseen if self.config.data.forget == "block" else self.episodes
        parts = [] if self.dataset else collection.parts(usual) + collection.parts(self.episodes, start=usual)
        return {part: collection.collection_job(self.task, part, noise, seed, part.start >= usual) for part in parts}

    def summary(self) -> str:
        config, notes = self.config, self.dataset.notes if self.dataset else []
        merged = len(self.dataset.trajectories) - len(self.dataset.distinct) if self.dataset else 0
        copies = "poisoned copies " if config.data.poison else ""
        head = f"{config.agent.algorithm} on {self.task.spec.id}: {self.episodes:,} trajectories"
        lines = [f"{head}, {self.forgotten:,} {copies}to forget, {self.unseen:,} never seen", *notes]
        if merged:
            lines.append(f"Episodes that repeat an earlier one are left out: {merged:,}.")
        return "\n".join(lines)


def make_plan(settings: Mapping[str, Any]) -> Plan:
    config = validated(Config, settings)
    data = config.data
    task, dataset = open_source(data, config.task, config.step_limit, config.agent.algorithm, config.parameters)
    episodes = data.episodes or (len(dataset.usable) if dataset else DEFAULT_EPISODES)
    if not dataset:
        collection.check_size(task, episodes)
    elif episodes > len(dataset.usable):
        raise UserError(f"data.episodes is {episodes:,}, but {data.source} has {len(dataset.usable):,} to use")
    if data.poison and isinstance(task.action_space, spaces.Discrete):
        raise UserError(f"data.poison changes continuous actions, and those of {task.spec.id} are discrete")
    if data.poison and data.forget == "block":
        raise UserError("data.poison and data.forget=block each decide what is forgotten, so only one may be set")
    if config.trajauditor.released and not ALGORITHMS[config.agent.algorithm].has_critic:
        raise UserError(f"trajauditor.released reads a critic, and {config.agent.algorithm} has none")
    config = config.model_copy(
        update={
            "task": config.task if task.spec.id == OWN else task.spec.id,
            "step_limit": task.step_limit,
            **_serving(config),
        }
    )
    methods = {name: find(name, config.parameters) for name in config.methods + config.controls}
    attacks = find_attacks([name for name in config.attacks if name != CALIBRATED], config.parameters)
    signals = find_signals(config.signals, config.parameters)
    auditors = [Plugin.find("auditor", name, config.parameters) for name in config.auditors]
    return Plan(config, task, dataset, episodes, *_sizes(data, episodes), methods, attacks, signals, auditors)


def _serving(config: Config) -> dict[str, list[str]]:
    """The methods and controls that the algorithm allows. Only a method that was asked for by name is refused."""
    has_critic, found = ALGORITHMS[config.agent.algorithm].has_critic, {}
    for field in "methods", "controls":
        found[field] = [
            name for name in getattr(config, field) if has_critic or not find(name, config.parameters).needs_critic
        ]
    if config.methods != USUAL_METHODS and (unfit := [name for name in config.methods if name not in found["methods"]]):
        raise UserError(
            f"methods: {unfit[0]} needs a critic, and {config.agent.algorithm} has none. Leave the method out, or "
            "choose another algorithm"
        )
    return found


def _sizes(data: Data, episodes: int) -> tuple[int, int]:
    """How many trajectories are forgotten, and how many are never seen."""
    share = data.forget_share
    if data.poison:  # the copies come on top of the clean ones
        forgotten = round(episodes * share / (1 - share))
    else:
        forgotten = round((episodes - data.unseen) * share if data.unseen else episodes * share / (1 + share))
    unseen = data.unseen or forgotten
    if forgotten < 2 or episodes - forgotten - unseen < (0 if data.poison else 2):
        raise UserError(
            f"{episodes:,} trajectories cannot give {max(forgotten, 0):,} to forget and {unseen:,} never seen, with at "
            "least 2 of each and 2 retained: change data.episodes, data.forget_share or data.unseen"
        )
    return forgotten, unseen
