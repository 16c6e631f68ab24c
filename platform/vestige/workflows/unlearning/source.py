"""The log of a study on offline agents, and the task in which their return is measured."""

import numpy as np
from gymnasium import registry, spaces

from vestige.agents.d3rlpy.settings import ALGORITHMS
from vestige.records.logs import open_dataset
from vestige.records.logs.columns import parse_mapping
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import Task, offline_task, task_source
from vestige.runtime.plugins import Parameters
from vestige.workflows import collection
from vestige.workflows.unlearning.config import Source
from vestige_analysis.errors import UserError

DEFAULT_TASK = "Hopper-v5"


def open_source(
    data: Source, name: str | None, step_limit: int | None, algorithm: str, parameters: Parameters
) -> tuple[Task, Dataset | None]:
    """Without a dataset, the study collects its own."""
    if data.source is None:
        task, dataset = offline_task(collection.shipped_task(name or DEFAULT_TASK), step_limit), None
    else:
        source = task_source(name, parameters) if name else None
        known = offline_task(source, step_limit) if source else None
        dataset = open_dataset(data.source, known.step_limit if known else None, parse_mapping(data.columns))
        task = offline_task(source or _own_task(dataset), step_limit or dataset.step_limit)
        _check_fit(dataset, task)
    discrete = isinstance(task.action_space, spaces.Discrete)
    if ALGORITHMS[algorithm].discrete != discrete:
        fitting = ", ".join(known for known, algorithm in ALGORITHMS.items() if algorithm.discrete == discrete)
        raise UserError(f"agent.algorithm: {algorithm} cannot act in {task.spec.id}; choose from {fitting}")
    return task, dataset


def _own_task(dataset: Dataset) -> str:
    if dataset.task not in registry:  # a name such as `module:Task` in a file must not import anything
        raise UserError("task must be set: the dataset names no registered environment to measure the return in")
    return str(dataset.task)


def _check_fit(dataset: Dataset, task: Task) -> None:
    first, actions = dataset.trajectories[0], task.action_space
    widths = first.observations[0].size, first.actions.shape[1]
    needed = task.observation_space.shape[0], int(np.prod(actions.shape or ()))
    if not dataset.rewarded:
        raise UserError("the dataset has no rewards, which a study's agents learn from: set data.columns.reward")
    if widths != needed:
        sizes = "the dataset's observations and actions have {} and {} numbers, but those of {} have {} and {}"
        raise UserError(". ".join([sizes.format(*widths, task.spec.id, *needed), *dataset.notes]))
    if isinstance(actions, spaces.Discrete) and not dataset.chooses_among(int(actions.n)):
        raise UserError(f"the dataset's actions are not all whole numbers below {actions.n}, as {task.spec.id} needs")
