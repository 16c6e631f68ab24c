"""The recipe of an agent from outside d3rlpy, which is the user's own function."""

import hashlib
import secrets
import tempfile
from pathlib import Path
from weakref import WeakKeyDictionary

from vestige.agents.agent import Agent
from vestige.agents.d3rlpy import d3_files
from vestige.agents.model import Hints
from vestige.agents.outside import ANY_COUNT
from vestige.agents.outside_ensemble import OutsideEnsemble, SavedOutside, describe_log, open_outside
from vestige.agents.saved import STEM, Saved
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import Task
from vestige.runtime import plugins
from vestige.runtime.store import Entry, content_key
from vestige.training.own_files import FileTrainer, write_file
from vestige.training.trainer import Trainer
from vestige.workflows.deletion.options import Options
from vestige.workflows.deletion.recipe import Made, Marks, Recipe
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields


class OwnRecipe(Recipe):
    def __init__(self, options: Options) -> None:
        for name in filter(vars(options).get, ("train_steps", "n_steps")):
            raise UserError(f"with --trainer, your function decides that: leave --{name.replace('_', '-')} out")
        if not callable(plugins.load(str(options.train))):
            raise UserError(f"--trainer {options.train} should be a function of the episodes and a seed")
        self._code, self.reuses_agents = plugins.pack(str(options.train)), options.trust_pickle
        self._nonce = "" if self.reuses_agents else secrets.token_hex(16)
        self._log: Fields = {}
        self._sources: dict[str, str] = {}
        self._fitted: WeakKeyDictionary[Saved, Agent] = WeakKeyDictionary()
        self.original = self.open(options.agent)
        self.algorithm, self.length = self.original.first.format, {"steps": 0, "source": "your function"}
        told = {"outputs": options.outputs, "frame_stack": options.frame_stack}
        self._hints = Hints(**self.original.mark.get("hints", {}) | {name: one for name, one in told.items() if one})
        self.sampling = {"frame_stack": frames} if (frames := self._hints.frame_stack or 1) > 1 else {}

    @property
    def key(self) -> str:
        return content_key("recipe", 1, function=hashlib.sha256(self._code).hexdigest(), hints=self._hints.told)

    def open(self, source: Path, ours: bool = False) -> SavedOutside:
        return open_outside(source, ours or self.reuses_agents)

    def fed(self, dataset: Dataset, origin: object) -> Dataset:
        """The function gets single frames, as in an audit."""
        self._log = self._log or describe_log(dataset)
        if (given := dataset.trajectories[0].observations.shape[1:]) != tuple(self._log["observation"]):
            raise UserError(f"the observations of {origin} have the shape {given}, unlike those of the training data")
        count = int(getattr(self.acting(self.original).action_space, "n", 0))
        provides = self.original.first.provides
        self.imitates = "q" not in provides or "policy" in provides
        self.choices = self._log["choices"] if count == ANY_COUNT else count
        return dataset

    def trainer(self, marks: Marks | None = None, most_steps: int | None = None) -> Trainer:
        return FileTrainer(self._code, self._nonce, marks or {})

    def new_ensemble(self, shards: int) -> Fields:
        return {"shards": shards, "steps": 0, "log": self._log, "hints": self._hints.told}

    def shard_trainer(self, ensemble: Fields) -> Trainer:
        return self.trainer()

    def write(self, entry: Entry, folder: Path, stem: str, requests: int = 0) -> Path:
        if (source := entry.facts["source"]) and self._sources.setdefault(source, stem) != stem:
            raise UserError(
                f"--trainer wrote two agents to {source}, which may have mixed them up: give each its own file"
            )
        if (path := write_file(entry, folder, stem)).suffix == ".d3" and requests:
            d3_files.write(path, d3_files.read(path).agent, requests=requests)
        return path

    def acting(self, agent: Made) -> Agent:
        if isinstance(agent, Entry):
            with tempfile.TemporaryDirectory() as scratch:
                agent = self.open(write_file(agent, Path(scratch), STEM), ours=True)
        if agent not in self._fitted:  # an agent is fitted to the log only once
            self._fitted[agent] = OutsideEnsemble([*agent.members.values()], self._log, self._hints)
        return self._fitted[agent]

    def playing(self, agent: Saved, task: Task, best_return: float) -> Agent:
        return self.acting(agent)
