"""The agent that a request starts from: what its file says, and the trainer that makes another like it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vestige.agents.agent import Agent
from vestige.agents.saved import Saved
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import Task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.training.trainer import Trainer
from vestige.workflows.history.ledger import Ledger
from vestige.workflows.raw_tables import RawTable
from vestige_analysis.results import Fields


class Original(ABC):
    saved: Saved
    width: int | None = None  # the numbers in one observation of the log, if the agent's file says
    algorithm: str
    imitates: bool  # whether its training pulls its actions towards the logged ones
    length: Fields  # the `steps` of its training, or 0 if they are unknown, and their `source`
    sampling: Fields  # `frame_stack` and `n_steps`, where they are above 1
    choices: int  # the number of its discrete actions, or 0. Known once it has been `fed`
    gamma: float = 0.99
    is_untrained: bool = False
    keeps_bounds: bool = True  # whether a new agent may take over the action scaler
    reuses_agents: bool = True  # whether an agent that an earlier run stored may be opened
    parts: list[list[int]] | None = None  # the shapes of a tuple observation in the log
    table: RawTable | None = None  # if the log is one
    raw_log: Sequence[Trajectory] = ()

    @property
    @abstractmethod
    def key(self) -> str:
        """Equal for two originals whose trainers make the same agents."""

    @abstractmethod
    def own_trainer(self, most_steps: int | None = None) -> Trainer: ...

    def trainer(self, most_steps: int | None = None) -> Trainer:
        return self.behind_the_transformer(self.own_trainer(most_steps))

    def behind_the_transformer(self, trainer: Trainer, *more: Trajectory) -> Trainer:
        return self.table.around(trainer, Trajectories([*self.raw_log, *more])) if self.table else trainer

    @abstractmethod
    def fed(self, dataset: Dataset, origin: object) -> Dataset:
        """The dataset as the agent takes it. One that does not fit is refused."""

    @abstractmethod
    def open(self, source: Path | str, ours: bool = False) -> Saved:
        """Another agent of this kind. It is `ours` if this very run wrote it."""

    @abstractmethod
    def on_log(self, agent: Saved, preprocess: Any = None) -> Agent:
        """Ready to be asked about the log that was `fed`, if need be through its own fitted transformer."""

    @abstractmethod
    def playing(self, agent: Saved, task: Task, best_return: float) -> Agent:
        """For the environment, whose frames are single ones."""

    def new_ensemble(self, shards: int) -> Fields:
        """Its ensemble.json, less the members."""
        raise NotImplementedError

    def shard_trainer(self, ensemble: Fields) -> Trainer:
        return self.trainer()

    def decide_on_bounds(self, ledger: Ledger, leaving: Sequence[Trajectory]) -> None:  # noqa: B027 (only d3rlpy has scalers)
        """Set `keeps_bounds`, given the episodes that a new agent must not hold."""

    def holds_forgotten_value(self, agent: Saved, forgotten: Trajectories, retained: Trajectories) -> bool:
        return False
