"""Which shards of an ensemble have to be trained, and how the ensemble is written."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vestige.agents.saved import describe_ensemble
from vestige.records.trajectories import Trajectories
from vestige.runtime.store import Entry
from vestige.training.trainer import Training
from vestige.unlearning import sisa
from vestige.workflows.deletion.log.request import LogRequest
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields


@dataclass(frozen=True, eq=False)
class Shards:
    ensemble: Fields
    records: dict[str, list[str]]  # of every shard, by its name without a suffix
    jobs: dict[str, Training]  # for those that change

    def write(self, folder: Path, request: LogRequest, made: Mapping[str, Entry], requests: int) -> None:
        """A shard that was not touched is copied byte for byte."""
        before = {
            Path(name).stem: request.original.saved.path / Path(name).name for name in request.original.saved.members
        }
        records, trainer = {}, request.original.shard_trainer(dict(self.ensemble))
        for name, own in self.records.items():
            if name in made:
                file = trainer.save(made[name], folder, name, {})
            else:
                file = shutil.copyfile(before[name], folder / before[name].name)
            records[file.name] = own
        describe_ensemble(folder, self.ensemble | {"requests": requests}, records)


def new_shards(request: LogRequest, count: int) -> Shards:
    """Anyone may leave later, so every shard's scalers must come from its own episodes or from nobody's."""
    request.original.decide_on_bounds(request.ledger, request.dataset.trajectories)
    shares = {f"shard-{number}": own for number, own in sisa.sharded(request.retained, count).items()}
    return _planned(request, request.original.new_ensemble(count), shares, shares)


def changed_shards(request: LogRequest) -> Shards:
    """Only the shards that lose or gain an episode are trained."""
    ensemble, retained = dict(request.original.saved.ensemble), request.retained
    before = {Path(name).stem: names for name, names in request.original.saved.shard_records().items()}
    home = {name: shard for shard, names in before.items() for name in names}
    if missing := home.keys() - {episode.id for episode in request.dataset.trajectories}:
        raise UserError(
            f"the dataset lacks {len(missing):,} episodes that the ensemble trained on. Pass the dataset that it "
            "trained on, or one that has grown from it"
        )
    of_owner = {owner: home[name] for name, owner in retained.owners.items() if name in home}
    known, names = {episode.id: episode for episode in retained}, {shard: list(own) for shard, own in before.items()}
    for name in [name for name in retained.ids if name not in home]:
        owner = retained.owners.get(name, name)
        shard = of_owner.get(owner) or f"shard-{sisa.shard_of(owner, ensemble['shards']) + 1}"
        names.setdefault(shard, []).append(name)
    shares = {
        shard: Trajectories([known[name] for name in own if name in known], retained.owners)
        for shard, own in names.items()
    }
    shares = {shard: own for shard, own in shares.items() if own}
    same = {shard for shard, own in shares.items() if own.ids == before.get(shard) and request.original.keeps_bounds}
    return _planned(request, ensemble, shares, {shard: own for shard, own in shares.items() if shard not in same})


def _planned(
    request: LogRequest, ensemble: Fields, shares: dict[str, Trajectories], due: dict[str, Trajectories]
) -> Shards:
    jobs = sisa.shard_jobs(request.original.shard_trainer(ensemble), due, request.options.seed)
    return Shards(ensemble, {shard: own.ids for shard, own in shares.items()}, jobs)
