"""How a method is carried out on a user's agent: its jobs, and the files that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vestige.agents.d3rlpy import algos, encoders
from vestige.agents.d3rlpy.saved import open_saved
from vestige.agents.saved import STEM
from vestige.runtime.plugins import Parameters
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry
from vestige.training.trainer import Spec, Training
from vestige.unlearning import METHODS, RENAMED, find, spelled
from vestige.unlearning.trainer import Unlearner
from vestige.workflows.deletion.d3rlpy_recipe import D3rlpyRecipe
from vestige.workflows.deletion.request import DeletionRequest
from vestige.workflows.deletion.shards import Shards, changed_shards, new_shards
from vestige.workflows.unlearning.config import Unlearning
from vestige_analysis.errors import Failure, UserError

EXACT_METHODS = ("retrain", "sharded")
NEW_AGENTS = ("shrink-perturb", "relearn")  # these start from an untrained agent, and so fit its scalers anew
STEP_SHARE, FEWEST_UPDATES = 0.04, 500
METHOD_STREAM = 2


@dataclass(frozen=True, eq=False)
class Removal:
    method: str
    jobs: Mapping[str, Training]  # by the name, without a suffix, of the file that each makes
    shards: Shards | None = None
    unlearner: Unlearner | None = None  # of a method that is not exact

    @property
    def exact(self) -> bool:
        return self.method in EXACT_METHODS

    @property
    def fits_scalers(self) -> bool:
        return self.exact or RENAMED.get(self.method, self.method) in NEW_AGENTS

    @property
    def updates(self) -> list[int]:
        """For each job, the whole updates that cost as much as it does."""
        return [self.unlearner.updates if self.unlearner else job.steps for job in self.jobs.values()]

    def write(self, folder: Path, request: DeletionRequest, made: Mapping[str, Entry]) -> None:
        if any(entry.facts["diverged"] for entry in made.values()):
            raise Failure(f"{self.method} diverged, and no agent was written: try --method retrain")
        requests = len(request.ledger.requests) + len(request.each)
        if self.shards:
            self.shards.write(folder, request, made, requests)
        else:
            request.recipe.write(made[STEM], folder, STEM, requests)


def plan_removal(request: DeletionRequest, written: str, settings: Unlearning) -> Removal:
    recipe, seed = request.recipe, derived(request.options.seed, METHOD_STREAM)
    try:
        name = spelled(written, METHODS)
    except ValueError as error:
        raise UserError(f"--method: {error}, or module:object") from None
    if name == "none":
        raise UserError("--method none would remove nothing. Choose another method, such as retrain")
    if request.original.ensemble and name != "sharded":
        raise UserError("a sharded agent forgets by retraining its shards: leave --method out")
    if (
        name == "sharded"
    ):  # an ordinary agent is replaced by an ensemble, so that the next request costs only its shards
        shards = changed_shards(request) if request.original.ensemble else new_shards(request, settings.shards)
        return Removal(name, shards.jobs, shards)
    if name == "retrain":
        return Removal(name, retraining(request))
    if not isinstance(recipe, D3rlpyRecipe):
        raise UserError(f"{name} works on d3rlpy's networks. With --trainer, the methods are retrain and sharded")
    if not request.forgotten:
        cause = "equal other owners' episodes, which stay" if request.equal_retained else "hold no whole step"
        raise UserError(f"the named episodes {cause}, so there is nothing to unlearn: use --method retrain")
    trainer, agent = unlearner(recipe, name, settings, request.options.parameters), recipe.original.first.agent
    agent.set_grad_step(
        recipe.length["steps"]
    )  # d3rlpy's files lose it, which would restart BEAR's and PLAS's warm-ups
    saw = {one.id for one in request.dataset.trajectories} | request.ledger.removed("records")
    if (wanted := trainer.method.checkpoints) != len(files := request.options.checkpoints):
        raise UserError(
            f"{name} reads {wanted} checkpoints of the agent's training, and --checkpoint names {len(files)}"
        )
    earlier = [algos.pack(open_saved(file).first.agent) for file in files]
    spec = Spec(name, request.retained, seed, (), algos.pack(agent, saw=sorted(saw)), request.forgotten, earlier)
    return Removal(name, trainer.jobs({STEM: spec}), unlearner=trainer)


def retraining(request: DeletionRequest, most_steps: int | None = None) -> dict[str, Training]:
    spec = Spec("retrain", request.retained, derived(request.options.seed, METHOD_STREAM))
    return request.recipe.trainer(most_steps=most_steps).jobs({STEM: spec})


def unlearner(recipe: D3rlpyRecipe, name: str, settings: Unlearning, parameters: Parameters | None = None) -> Unlearner:
    method, whole = find(name, parameters), recipe.length["steps"]
    if method.needs_critic and not algos.has_critic(recipe.original.first.agent):
        raise UserError(f"{name} needs a critic, and {recipe.algorithm} has none: try relearn or retrain")
    read = settings.for_methods(max(round(STEP_SHARE * whole), min(whole, FEWEST_UPDATES) // method.cost, 1))
    own = encoders.packed(recipe.blueprint)
    return Unlearner(method, int(read["steps"]), read, keep_bounds=recipe.keeps_bounds, encoders=own)
