"""A finished run as data frames, and the agents of a study as objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vestige.runtime.store import Entry, Store
from vestige_analysis.errors import UserError, check_format
from vestige_analysis.reports import run_folder
from vestige_analysis.results import FORMAT, Fields

if TYPE_CHECKING:
    from vestige.agents.outside import OutsideAgent


@dataclass(frozen=True)
class StudyAgent:
    """One of a study's agents. `vestige.audit` takes it in place of a file, and knows what it trained on."""

    name: str
    _config: Fields = field(repr=False)
    _store: str = field(repr=False)
    _folder: str = field(repr=False)

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return dict(self._entry().arrays)

    def for_audit(self, scratch: Path, trusted: bool) -> tuple["OutsideAgent", Fields]:
        """The agent, and the audit's arguments that name its records, which are written into `scratch`."""
        from vestige.workflows.studies import Layers, own_parts, plan_study

        config, entry = self._config, self._entry()
        if (own := own_parts(config)) and not trusted:
            raise UserError(
                f"this agent's study names your own code, {own[0]}. If you trust it, pass trust_pickle=True"
            )
        plan = plan_study(Layers({}, config), lambda notice: None)[0]
        return self._on_log(plan, entry, scratch) if "study" in config else self._playing(plan, entry, scratch)

    def _playing(self, plan: Any, entry: Entry, scratch: Path) -> tuple["OutsideAgent", Fields]:
        from vestige.agents.formats import stored

        members = next(spec.records for spec in plan.specs if spec.label == self.name)
        planted, given = plan.pool.ids[: plan.config.records.canaries], {"env": plan.config.task}
        for name, starts in (
            ("members", members),
            ("non_members", plan.pool.where(~np.isin(plan.pool.ids, members.ids))),
        ):
            given[name] = str(path := scratch / f"{name}.txt")
            path.write_text("\n".join(str(start.seed) for start in starts if start.id not in planted))
        agent = stored.on_task(entry, plan.task, plan.trainer.recipe)
        return agent, given | {"settings": {"parameters": plan.config.parameters}}

    def _on_log(self, plan: Any, entry: Entry, scratch: Path) -> tuple["OutsideAgent", Fields]:
        from vestige.agents.d3rlpy.algos import unpack
        from vestige.agents.formats.d3 import of_model
        from vestige.records.logs import hdf5
        from vestige.records.logs.dataset import Dataset
        from vestige.workflows.collection import collected

        log = plan.dataset or Dataset("collected", collected(plan.collections(), Store(self._store).get))
        member = np.isin([episode.id for episode in log.trajectories], entry.facts["saw"])
        for name, chosen in ("dataset", member), ("held_out", ~member):
            hdf5.write(scratch / f"{name}.h5", log, chosen.tolist())
        return of_model(unpack(entry)), {name: str(scratch / f"{name}.h5") for name in ("dataset", "held_out")}

    def _entry(self) -> Entry:
        if entry := Store(self._store).get(self._folder):
            return entry
        raise UserError(
            f"{self.name} is not in the store {self._store}. If the store has moved, give load_run its place"
        )


@dataclass(frozen=True, repr=False)
class FinishedRun:
    results: Fields
    signals: pd.DataFrame
    scores: pd.DataFrame
    labels: pd.DataFrame
    agents: Mapping[str, StudyAgent]


def open_run(folder: Path, store: str | None) -> FinishedRun:
    public, private = run_folder.read_results(folder / run_folder.RESULTS), folder / run_folder.PRIVATE
    if not (private / run_folder.RESULTS).exists():
        raise UserError(f"{private} is missing. The scores and labels name records, so only that folder holds them")
    results = run_folder.read_results(private / run_folder.RESULTS)
    if "records" not in results:
        inside = {
            "sweep": "Each trial has a folder in private/trials",
            "protection": "Try private/before or private/after",
        }
        raise UserError(
            f"{folder} holds a {public['kind']}, which has no scores. {inside.get(public['kind'], '')}".strip()
        )
    pairs = [(row, target) for row in results["records"] for target in range(len(row["member"]))]
    index = pd.MultiIndex.from_tuples([(f"target {n + 1}", row["id"]) for row, n in pairs], names=["agent", "record"])
    names = results["records"][0]["scores"]
    scores = pd.DataFrame([[row["scores"][name][n] for name in names] for row, n in pairs], index, list(names))
    labels = pd.DataFrame({"member": [row["member"][n] for row, n in pairs]}, index)
    place = store or results.get("store", "vestige-store")
    agents = {name: StudyAgent(name, results["config"], place, key) for name, key in results.get("stored", {}).items()}
    return FinishedRun(public, _signals(private / run_folder.SIGNALS), scores.sort_index(), labels.sort_index(), agents)


def _signals(path: Path) -> pd.DataFrame:
    columns: Fields = {"agent": [], "record": [], "member": []}
    if path.exists():
        with np.load(path) as archive:
            columns = dict(archive)
        check_format(int(columns.pop("format")), FORMAT, path)
    return pd.DataFrame(columns).set_index(["agent", "record"]).sort_index()
