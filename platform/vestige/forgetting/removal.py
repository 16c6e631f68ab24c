"""How a method is carried out on a user's agent: its jobs, and the files that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vestige.forgetting import ensembles, holding
from vestige.forgetting.case import Case
from vestige.offline import agents, d3_files
from vestige.offline.config import Unlearning
from vestige.offline.methods import METHODS, find, spelled
from vestige.offline.training import Change, Training
from vestige.seeds import derived
from vestige.store import Entry
from vestige_analysis.errors import Failure, UserError

MEASURED_BEST = "retrain"  # no cheaper method is cleared beyond Hopper: see docs/results.md
EXACT = ("retrain", "sharded")
STEP_SHARE, FEWEST_STEPS = 0.04, 500
METHOD_STREAM = 2


@dataclass(frozen=True, eq=False)
class Removal:
    method: str
    jobs: Mapping[str, Training | Change]  # by the name of the file that each makes
    ensemble: dict[str, Any] = field(default_factory=dict)
    records: dict[str, list[str]] = field(default_factory=dict)  # of every shard, the untouched ones too

    @property
    def exact(self) -> bool:
        return self.method in EXACT

    def write(self, folder: Path, case: Case, made: Mapping[str, Entry]) -> None:
        if any(entry.facts["diverged"] for entry in made.values()):
            raise Failure(f"{self.method} diverged, and no agent was written: try --method retrain")
        requests = len(case.ledger.requests) + 1
        if self.ensemble:
            members = {name: made.get(name) or case.original.path / name for name in self.records}
            ensembles.write_ensemble(folder, self.ensemble, members, self.records, requests=requests)
        else:
            agent = agents.unpack(made[holding.AGENT])
            d3_files.write(folder / holding.AGENT, agent, requests=requests, train_steps=case.training["steps"])


def plan_removal(case: Case, written: str | None, settings: Unlearning) -> Removal:
    original, steps = case.original, case.training["steps"]
    try:
        name = spelled(written or ("sharded" if original.ensemble else MEASURED_BEST), METHODS)
    except ValueError as error:
        raise UserError(f"--method: {error}, or module:object") from None
    if name == "none":
        raise UserError("--method none would remove nothing")
    if original.ensemble and name != "sharded":
        raise UserError("a sharded agent forgets by retraining its shards: leave --method out")
    if name == "sharded":
        return _sharded(case, settings.shards)
    seed = derived(case.order.seed, METHOD_STREAM)
    if name == "retrain":
        return Removal(name, {holding.AGENT: Training(name, case.blueprint, case.retained, steps, seed)})
    agent = original.first.agent
    if name.startswith(("trajdeleter", "random-reward")) and not hasattr(agent.impl, "compute_target"):
        raise UserError(f"{name} works through the critic, and {original.algorithm} has none: try scrub or retrain")
    agent.set_grad_step(steps)  # d3rlpy's files lose it, which would send BEAR and PLAS back into their warm-ups
    parent = agents.pack(
        agent, saw=sorted({one.id for one in case.dataset.trajectories} | case.ledger.removed("records"))
    )
    read = settings.for_methods(max(round(STEP_SHARE * steps), min(steps, FEWEST_STEPS)))
    if not case.forgotten:
        raise UserError("the named episodes hold no whole step, so nothing trained on them: use --method retrain")
    job = Change(name, find(name), parent, case.retained, case.forgotten, int(read["steps"]), seed, read)
    return Removal(name, {holding.AGENT: job})


def _sharded(case: Case, shards: int) -> Removal:
    """An ordinary agent is replaced by an ensemble, so that the next request costs only its shards."""
    if ensemble := case.original.ensemble:
        before, known = case.original.shard_records(), {one.id: one for one in case.dataset.trajectories}
        if missing := {name for names in before.values() for name in names} - known.keys():
            raise UserError(f"the dataset lacks {len(missing):,} episodes that the ensemble trained on")
        gone = {one.id for one in case.forgotten}
        records = {
            shard: kept for shard, names in before.items() if (kept := [name for name in names if name not in gone])
        }
        parts = {shard: [known[name] for name in names] for shard, names in records.items() if names != before[shard]}
        if not records:
            raise UserError("the request leaves no shard: delete the agent instead")
    else:
        blueprint = agents.unfitted(case.original.first.agent, case.dataset.trajectories)
        ensemble, parts = (
            ensembles.new_ensemble(blueprint, case.training["steps"], shards),
            ensembles.sharded(case.dataset, case.kept, shards),
        )
        records = {shard: [one.id for one in data] for shard, data in parts.items()}
    return Removal("sharded", ensembles.shard_jobs(ensemble, parts, case.order.seed), ensemble, records)
