"""How a method is carried out on a user's agent: its jobs, and the files that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vestige.agents.d3rlpy import Blueprint, algos, d3_files
from vestige.agents.d3rlpy.saved import AGENT, SavedAgent, write_ensemble
from vestige.agents.d3rlpy.scalers import unfitted
from vestige.records.logs.dataset import Dataset
from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.trainer import Spec, Training
from vestige.unlearning import METHODS, RENAMED, find, sisa, spelled
from vestige.unlearning.trainer import Unlearner
from vestige.workflows.deletion.ledger import Ledger
from vestige.workflows.deletion.request import DeletionRequest
from vestige.workflows.unlearning.config import Unlearning
from vestige_analysis.errors import Failure, UserError

MEASURED_BEST = "retrain"  # no cheaper method is cleared beyond Hopper: see docs/results.md
EXACT_METHODS = ("retrain", "sharded")
STEP_SHARE, FEWEST_STEPS = 0.04, 500
METHOD_STREAM = 2


@dataclass(frozen=True, eq=False)
class Removal:
    method: str
    jobs: Mapping[str, Training]  # by the name of the file that each makes
    ensemble: dict[str, Any] = field(default_factory=dict)
    records: dict[str, list[str]] = field(default_factory=dict)  # of every shard, the untouched ones too

    @property
    def exact(self) -> bool:
        return self.method in EXACT_METHODS

    @property
    def fits_scalers(self) -> bool:
        return self.exact or RENAMED.get(self.method, self.method) == "shrink-perturb"

    def write(self, folder: Path, request: DeletionRequest, made: Mapping[str, Entry]) -> None:
        if any(entry.facts["diverged"] for entry in made.values()):
            raise Failure(f"{self.method} diverged, and no agent was written: try --method retrain")
        requests = len(request.ledger.requests) + 1
        if self.ensemble:
            members = {name: made.get(name) or request.original.path / name for name in self.records}
            write_ensemble(folder, self.ensemble, members, self.records, requests=requests)
        else:
            agent = algos.unpack(made[AGENT])
            d3_files.write(folder / AGENT, agent, requests=requests, train_steps=request.training["steps"])


def plan_removal(request: DeletionRequest, written: str | None, settings: Unlearning) -> Removal:
    original, steps = request.original, request.training["steps"]
    try:
        name = spelled(written or ("sharded" if original.ensemble else MEASURED_BEST), METHODS)
    except ValueError as error:
        raise UserError(f"--method: {error}, or module:object") from None
    if name == "none":
        raise UserError("--method none would remove nothing")
    if original.ensemble and name != "sharded":
        raise UserError("a sharded agent forgets by retraining its shards: leave --method out")
    if name == "sharded":
        return _sharded(request, settings.shards)
    seed = derived(request.options.seed, METHOD_STREAM)
    if name == "retrain":
        return Removal(name, OfflineTrainer(request.blueprint, steps).jobs({AGENT: Spec(name, request.retained, seed)}))
    agent = original.first.agent
    if name.startswith(("trajdeleter", "random-reward")) and not algos.has_critic(agent):
        raise UserError(f"{name} needs a critic, and {original.algorithm} has none: try shrink-perturb or retrain")
    agent.set_grad_step(steps)  # d3rlpy's files lose it, which would send BEAR and PLAS back into their warm-ups
    saw = {one.id for one in request.dataset.trajectories} | request.ledger.removed("records")
    spec = Spec(name, request.retained, seed, parent=algos.pack(agent, saw=sorted(saw)), forgotten=request.forgotten)
    read = settings.for_methods(max(round(STEP_SHARE * steps), min(steps, FEWEST_STEPS)))
    if not request.forgotten:
        raise UserError("the named episodes hold no whole step, so nothing trained on them: use --method retrain")
    trainer = Unlearner(find(name), int(read["steps"]), read, keep_bounds=request.keeps_bounds)
    return Removal(name, trainer.jobs({AGENT: spec}))


def _sharded(request: DeletionRequest, shards: int) -> Removal:
    """An ordinary agent is replaced by an ensemble, so that the next request costs only its shards."""
    if ensemble := request.original.ensemble:
        before, known = request.original.shard_records(), {one.id: one for one in request.dataset.trajectories}
        if missing := {name for names in before.values() for name in names} - known.keys():
            raise UserError(f"the dataset lacks {len(missing):,} episodes that the ensemble trained on")
        gone, ensemble = set(request.forgotten.ids), ensemble | {"blueprint": request.blueprint}
        shares = {shard: Trajectories([known[n] for n in names if n not in gone]) for shard, names in before.items()}
        if not (shares := {shard: own for shard, own in shares.items() if own}):
            raise UserError("the request leaves no shard: delete the agent instead")
        parts = {shard: own for shard, own in shares.items() if own.ids != before[shard] or not request.keeps_bounds}
    else:
        blueprint = shard_blueprint(request.original, request.dataset, request.ledger)
        ensemble = sisa.new_ensemble(blueprint, request.training["steps"], shards)
        shares = parts = sisa.shard_files(request.retained, shards)
    records = {shard: own.ids for shard, own in shares.items()}
    return Removal("sharded", sisa.shard_jobs(ensemble, parts, request.options.seed), ensemble, records)


def shard_blueprint(like: SavedAgent, dataset: Dataset, ledger: Ledger) -> Blueprint:
    """Anyone may leave later, so every shard's scalers must come from its own episodes or from nobody's."""
    return unfitted(like.blueprint, ledger.may_keep_bounds(like.blueprint, dataset.trajectories))
