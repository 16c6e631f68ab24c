"""How the new agent and the references are made: by Vestige's PPO, or by the user's function."""

import secrets
from abc import ABC, abstractmethod
from pathlib import Path

from vestige.agents.formats import open_agent, stored
from vestige.agents.ppo.recipes import Recipe
from vestige.agents.saved import STEM
from vestige.runtime import plugins
from vestige.runtime.seeds import stream
from vestige.runtime.store import Entry, Store
from vestige.training import own_format
from vestige.training.own_files import FileTrainer, write_file
from vestige.training.own_function import FunctionTrainer
from vestige.training.ppo.probed import Probed
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Trainer
from vestige.unlearning.relearn_maps import RelearnMaps
from vestige.workflows.maps.request import MapRequest
from vestige_analysis.errors import UserError


class Maker(ABC):
    trainer: Trainer | None  # of the new agent, unless `write` makes it
    references: Trainer  # it keeps their signals on the pool

    @abstractmethod
    def write(self, made: Entry | None, folder: Path) -> Path: ...


class StoredMaker(Maker):
    def __init__(self, request: MapRequest, exact: bool) -> None:
        if request.audit.agent.format != stored.FORMAT:
            raise UserError("Vestige did not train this agent: name the function that did with --trainer")
        entry = stored.read_entry(request.original.path)
        if "defense" in entry.facts:
            raise UserError(
                f"the agent trained with {entry.facts['defense']['kind']}, and one trained without it would leak: "
                "take the seeds out of the list, and run `vestige protect`"
            )
        if request.pool.task.name != entry.facts["task"]:
            raise UserError(
                f"the agent trained on {entry.facts['task']}, with no --wrapper. Pass that id as --env, and no wrapper"
            )
        plain = PPOTrainer(recipe := Recipe.of_identity(entry.facts["recipe"]), notes_records=True)
        self._frames = entry.facts.get("training_frames") or entry.facts.get("frames") or recipe.max_frames
        self.trainer = plain if exact else PPOTrainer(recipe, RelearnMaps(entry, self._frames), notes_records=True)
        self.references = Probed(plain, request.pool, request.audit.rollouts, with_critic=True)

    def write(self, made: Entry | None, folder: Path) -> Path:
        assert made
        facts = {key: made.facts[key] for key in ("task", "step_limit", "recipe")}
        Store(folder).put(STEM, Entry(stored.weights_of(made), facts | {"training_frames": self._frames}))
        return folder / STEM


class OwnMaker(Maker):
    def __init__(self, request: MapRequest, exact: bool) -> None:
        audit, code, self._request = request.audit, plugins.pack(str(request.options.train)), request
        if not exact and (why := own_format.obstacle(audit.agent, request.pool.task)):
            raise UserError(f"relearn cannot serve this agent, since {why}. Use --method retrain")
        self.trainer = FileTrainer(code, "" if audit.options.trust_pickle else secrets.token_hex(16)) if exact else None
        hints, gae_lambda = audit.agent.hints_for_its_like(audit.options.hints), audit.agent.estimator.gae_lambda
        self.references = FunctionTrainer(code, request.pool, [], audit.rollouts, hints, gae_lambda)

    def write(self, made: Entry | None, folder: Path) -> Path:
        if made:
            return write_file(made, folder, STEM)
        request, options = self._request, self._request.audit.options
        student = open_agent(str(request.original.path), None, options.trust_pickle).fit(
            request.pool.task, options.hints
        )
        retained = request.pool.where(request.retained)
        return own_format.write_copy(student, request.audit.agent, retained, folder, stream(options.seed, 0))
