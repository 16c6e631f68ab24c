"""How a user's agent was trained, so that its like can be trained again, written and questioned."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vestige.agents.agent import Agent, Arrays
from vestige.agents.saved import Saved
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import Task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.store import Entry
from vestige.training.trainer import Trainer
from vestige.workflows.deletion.ledger import Ledger
from vestige_analysis.results import Fields

Made = Saved | Entry  # an agent on disk, or in the store
Marks = Mapping[str, Fields]  # by label: facts by which to find a trained agent again


class Recipe(ABC):
    original: Saved
    width: int | None = None  # the numbers in one observation of the log, if the agent's file says
    algorithm: str
    imitates: bool  # whether its training pulls its actions towards the logged ones
    length: Fields  # the `steps` of its training, or 0 if they are unknown, and their `source`
    sampling: Fields  # `frame_stack` and `n_steps`, where they are above 1
    choices: int  # the number of its discrete actions, or 0. Known once it has been `fed`
    gamma: float = 0.99
    keeps_bounds: bool = True  # whether a new agent may take over the action scaler
    reuses_agents: bool = True  # whether an agent that an earlier run stored may be opened
    parts: list[list[int]] | None = None  # the shapes of a tuple observation in the log

    @property
    @abstractmethod
    def key(self) -> str:
        """Equal for two recipes that train the same agents."""

    @abstractmethod
    def open(self, source: Path, ours: bool = False) -> Saved:
        """Another agent of this kind. It is `ours` if this very run wrote it."""

    @abstractmethod
    def fed(self, dataset: Dataset, origin: object) -> Dataset:
        """The dataset as the agent takes it. One that does not fit is refused."""

    @abstractmethod
    def trainer(self, marks: Marks | None = None, most_steps: int | None = None) -> Trainer: ...

    @abstractmethod
    def new_ensemble(self, shards: int) -> Fields:
        """Its ensemble.json, less the members."""

    @abstractmethod
    def shard_trainer(self, ensemble: Fields) -> Trainer: ...

    @abstractmethod
    def write(self, entry: Entry, folder: Path, stem: str, requests: int = 0) -> Path: ...

    @abstractmethod
    def acting(self, agent: Made) -> Agent: ...

    @abstractmethod
    def playing(self, agent: Saved, task: Task, best_return: float) -> Agent:
        """For the environment, whose frames are single ones."""

    def mind_the_bounds(self, ledger: Ledger, leaving: Sequence[Trajectory]) -> None:  # noqa: B027 (only d3rlpy has scalers)
        """Decide `keeps_bounds`, given the episodes that a new agent must not hold."""

    def seconds_per_update(self, data: Trajectories) -> float:
        """On a nominal laptop, or 0 if that is unknown."""
        return 0

    def fits(self, agent: Made, pool: Trajectories) -> Arrays:
        """The signals that take a look at its networks."""
        return dict[str, np.ndarray]()

    def holds_forgotten_value(self, agent: Saved, forgotten: Trajectories, retained: Trajectories) -> bool:
        return False
