"""A d3rlpy agent is trained again from its own config, and what the user or the last request says of its sampling."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vestige.agents.agent import Agent
from vestige.agents.d3rlpy import Blueprint, algos, encoders, scalers
from vestige.agents.d3rlpy.acting import acting
from vestige.agents.d3rlpy.sampling import as_trained_on, frame_shapes
from vestige.agents.d3rlpy.saved import SavedD3, open_saved
from vestige.agents.formats import d3
from vestige.agents.model import Hints
from vestige.agents.wrong_columns import wrong_columns
from vestige.records.logs.columns import Columns
from vestige.records.logs.dataset import Dataset
from vestige.records.observations import parts_of
from vestige.records.tasks import Task
from vestige.records.trajectories import Trajectories, Trajectory
from vestige.runtime.keys import content_key
from vestige.training.d3rlpy.trainer import TRAINING_VERSION, OfflineTrainer
from vestige.training.trainer import Trainer
from vestige.unlearning import sisa
from vestige.workflows.deletion.log.original import Original
from vestige.workflows.deletion.options import ForgetOptions
from vestige.workflows.history.ledger import Ledger
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields

ONLY_MAXIMISE = ("dqn", "double_dqn", "nfq", "ddpg", "td3", "sac", "discrete_sac")


class D3rlpyOriginal(Original):
    saved: SavedD3

    def __init__(self, original: SavedD3, options: ForgetOptions) -> None:
        self.saved, self.is_untrained = original, not (original.first.optimiser_steps or original.mark)
        agent, self._given_steps = original.first.agent, options.train_steps
        self.algorithm, self.gamma = original.algorithm, agent.gamma
        self.imitates = agent.config.get_type() not in ONLY_MAXIMISE
        self.choices = agent.action_size if algos.is_discrete(agent) else 0
        self.sampling = _sampling(original, options)
        self._frames, agent.n_steps = (self.sampling.get(name, 1) for name in ("frame_stack", "n_steps"))
        self.width = sum(map(math.prod, parts_of(agent.observation_shape))) // self._frames
        if options.outputs:
            raise UserError("--output goes with a network that --trainer trains. A d3rlpy agent does not need it")

    @property
    def length(self) -> Fields:  # type: ignore[override]
        sources = {
            "--train-steps": self._given_steps,
            "the ensemble": self.saved.ensemble.get("steps"),
            "the earlier request": self.saved.mark.get("train_steps"),  # some methods reset the optimiser
            "the optimiser's state": self.saved.first.optimiser_steps,
        }
        for source, steps in sources.items():
            if steps:
                return {"steps": steps, "source": source}
        raise UserError(f"{self.saved.path} does not tell how long it trained: pass --train-steps")

    @property
    def blueprint(self) -> Blueprint:
        n_steps = {name: count for name, count in self.sampling.items() if name == "n_steps"}
        return scalers.unfitted(self.saved.blueprint | n_steps, self.keeps_bounds)

    @property
    def key(self) -> str:
        code = {"encoders": [one.hex() for one in own]} if (own := encoders.packed(self.blueprint)) else {}
        return content_key("recipe", TRAINING_VERSION, blueprint=self.blueprint, steps=self.length["steps"], **code)

    def open(self, source: Path | str, ours: bool = False) -> SavedD3:
        saved, own = open_saved(source), self.saved.first.agent
        for name in ["action_size"] if self.table else ["observation_shape", "action_size"]:
            if (theirs := algos.blueprint_of(saved.first.agent)[name]) != algos.blueprint_of(own)[name]:
                raise UserError(
                    f"the {name.replace('_', ' ')} of {source} is {theirs}, unlike the original's. Check that it "
                    "is the right file"
                )
        return saved

    def fed(self, dataset: Dataset, origin: object) -> Dataset:
        self.saved.check_fit(dataset, origin, self._frames)
        shape = self.saved.first.agent.observation_shape
        self.parts = None if isinstance(shape[0], int) else frame_shapes(shape, self._frames)
        self._log = as_trained_on(dataset, shape, self._frames)
        return self._log

    def check_columns(self, dataset: Dataset, mapping: Columns) -> None:
        """An agent that was retrained on columns in another order could not take the place of the original."""
        if mapping.keys() & set(roles := ("observation", "action")):
            agent = d3.of_model(*self.saved.agents).fit_log(dataset, Hints(target_return=0))
            if problem := wrong_columns(agent, dataset.usable, {role: dataset.names_of(role) for role in roles}):
                raise UserError(problem)

    def decide_on_bounds(self, ledger: Ledger, leaving: Sequence[Trajectory]) -> None:
        self.keeps_bounds = ledger.may_keep_bounds(self.saved.blueprint, leaving)

    def own_trainer(self, most_steps: int | None = None) -> Trainer:
        steps = self.length["steps"]
        return OfflineTrainer(self.blueprint, min(steps, most_steps or steps))

    def new_ensemble(self, shards: int) -> Fields:
        sharing = 1 if self._given_steps else self.saved.ensemble.get("shards", 1)  # an ensemble notes one shard's
        return sisa.new_ensemble(self.blueprint, self.length["steps"] * sharing, shards) | self.sampling

    def shard_trainer(self, ensemble: Fields) -> Trainer:
        ensemble["blueprint"] = scalers.unfitted(ensemble["blueprint"], self.keeps_bounds)
        return sisa.shard_trainer(ensemble)

    def on_log(self, agent: Any, preprocess: Any = None) -> Agent:
        ready = d3.of_model(*agent.agents)
        ready.preprocess = preprocess
        return ready.fit_log(preprocess.dataset(self._log) if preprocess else self._log, Hints(target_return=0))

    def playing(self, agent: Any, task: Task, best_return: float) -> Agent:
        if self._frames == 1:
            return acting(agent.agents, True, best_return)
        return d3.of_model(*agent.agents).fit(task, Hints(frame_stack=self._frames))

    def holds_forgotten_value(self, agent: Any, forgotten: Trajectories, retained: Trajectories) -> bool:
        return scalers.holds_forgotten_value(agent.blueprint, forgotten, retained)


def _sampling(original: SavedD3, options: ForgetOptions) -> Fields:
    """An agent that Vestige wrote says how it was trained, and a later request has no need to."""
    found = {}
    for name in "frame_stack", "n_steps":
        given, noted, flag = getattr(options, name), original.mark.get(name), f"--{name.replace('_', '-')}"
        noted = noted or (original.ensemble and 1)  # its shards are trained as the first ones were
        if given and noted and given != noted:
            raise UserError(
                f"{original.path} was trained with {flag} {noted}, and not {given}. Leave the option out to use "
                "the file's value"
            )
        if (count := given or noted or 1) > 1:
            if algos.is_transformer(original.first.agent) and name == "n_steps":
                raise UserError(f"a decision transformer learns from whole returns, so {flag} does not apply")
            found[name] = count
    return found
