"""The functions behind the commands. A notebook calls these."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from vestige.planned import PlannedAgent
from vestige_analysis.errors import Failure, UserError

if TYPE_CHECKING:
    from vestige.pool import Pool
    from vestige.settings import Study

DEFAULT_STORE = "vestige-store"
Source = str | Path | Mapping[str, Any]
Results = dict[str, Any]

# The imports that take seconds are inside the functions, so that `--help` answers at once.


def run(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    store: str | Path = DEFAULT_STORE,
    address: str | None = None,
    quiet: bool = False,
    wandb: str | None = None,
    wandb_offline: bool = False,
) -> Results:
    """Run a study, write its folder `out`, and return what results.json holds.

    `source` is a preset's name, a YAML file or a mapping. `overrides` maps dotted keys to values.
    `wandb` names a W&B project to mirror the public results in.
    """
    from vestige.studies import Layers, plan_study

    console = console_for(quiet)
    plan, study = plan_study(Layers.read(source, overrides), console.print)

    from vestige.scheduler import Scheduler
    from vestige.tracking.mirror import Mirror

    with Mirror(wandb, wandb_offline, Path(out), console) as mirror:
        with _pool(out, store, address, plan.config) as pool:
            console.print(plan.summary())
            public, private = study.run_study(plan, Scheduler(pool, console))
        write_results(out, public, private, console)
        mirror.publish(Path(out).resolve().name, public, json.dumps(private["config"]), whole=True)
    return public


def sweep(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    store: str | Path = DEFAULT_STORE,
    address: str | None = None,
    quiet: bool = False,
    wandb: str | None = None,
    wandb_offline: bool = False,
) -> Results:
    """Run a study for each setting of `sweep.space`, under Ray Tune. The arguments are those of `run`."""
    from vestige.studies import Layers
    from vestige.sweeps.space import Space
    from vestige.sweeps.study import plans, run_sweep
    from vestige.tracking.mirror import Mirror

    console, space = console_for(quiet), Space.of(Layers.read(source, overrides))
    next(plans(space))
    with Mirror(wandb, wandb_offline, Path(out), console) as mirror:
        with _pool(out, store, address, space.shared) as pool:
            console.print(f"Trials: {len(space.trials()):,}")
            public, private = run_sweep(space, pool, Path(out), console, mirror.publish)
        write_results(out, public, private, console)
        mirror.publish(Path(out).resolve().name, public, "the sweep", whole=True)
    return public


def dry_run(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    store: str | Path = DEFAULT_STORE,
    quiet: bool = False,
) -> list[PlannedAgent]:
    """The agents that a run or a sweep needs, as far as is known before training. Starts nothing and writes nothing."""
    from vestige.store import Store
    from vestige.studies import Layers, plan_study

    layers = Layers.read(source, overrides)
    if any("sweep" in layer for layer in layers):
        from vestige.sweeps.space import Space
        from vestige.sweeps.study import plans

        studies = [(f"{name}: ", plan, study) for name, plan, study in plans(Space.of(layers))]
    else:
        studies = [("", *plan_study(layers, console_for(quiet).print))]
    agents: dict[str, PlannedAgent] = {}
    for prefix, plan, study in studies:
        for key, agent in study.planned_agents(plan, Store(store).get).items():
            agents.setdefault(key, replace(agent, name=prefix + agent.name))
    return list(agents.values())


def report(folder: str | Path) -> Results:
    """Draw a run's reports again, export its tables and figures, and return what results.json holds."""
    from vestige_analysis import run_folder

    results = run_folder.rewrite_reports(Path(folder))
    run_folder.export(Path(folder), results)
    return results


def compare(folders: Sequence[str | Path], *, out: str | Path) -> Results:
    """Set runs of one kind beside the first, write the comparison's folder, and return its results."""
    from vestige_analysis import comparison, run_folder

    places = list(dict.fromkeys(Path(folder).resolve() for folder in folders))
    if Path(out).resolve() in places:
        raise UserError(f"{out} is one of the runs: choose another --out")
    depth = next(depth for depth in range(1, 999) if len({place.parts[-depth:] for place in places}) == len(places))
    runs = {"/".join(place.parts[-depth:]): run_folder.fullest_results(place) for place in places}
    if not comparison.comparable(runs):
        raise UserError("a comparison takes two or more studies of attacks, or two or more of unlearning")
    results = comparison.compare(runs)
    run_folder.prepare(Path(out))
    run_folder.write_run(Path(out), results, results)
    run_folder.export(Path(out), results)
    return results


def save_dashboard(project: str) -> str:
    """Save Vestige's W&B workspace to ENTITY/PROJECT, and return its address."""
    from vestige.tracking.mirror import check_key, split_project

    entity, name = split_project(project)
    if not entity:
        raise UserError(f"a dashboard needs ENTITY/PROJECT, not {project}")
    check_key()

    from vestige.tracking.dashboard import workspace

    try:
        return workspace(entity, name).save().url
    except Exception as error:
        raise Failure(f"W&B did not save the dashboard: {error}") from None


def dataset_info(source: str | Path, *, step_limit: int | None = None) -> dict[str, Any]:
    """Check a dataset and describe it. `source` is a file, or a Minari folder or local id."""
    from vestige.offline.datasets import open_dataset

    return open_dataset(source, step_limit).summary()


def collect_dataset(
    task: str, episodes: int, *, out: str | Path, step_limit: int | None = None, noise: float = 0.2, seed: int = 0
) -> dict[str, Any]:
    """Log episodes of a shipped behaviour policy into a new Minari folder, and describe it."""
    from vestige.offline.collection import write_collection

    write_collection({"task": task, "episodes": episodes, "step_limit": step_limit, "noise": noise, "seed": seed}, out)
    return dataset_info(out)


def console_for(quiet: bool, stderr: bool = True) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _pool(out: str | Path, store: str | Path, address: str | None, study: "Study") -> "Pool":
    """Both places are checked first, so that no work is done that could not be kept."""
    from vestige.pool import Pool
    from vestige.store import Store
    from vestige_analysis import run_folder

    entries = Store(store)
    run_folder.prepare(Path(out))
    entries.prepare()
    return Pool(entries, address, study.workers, study.gpus, study.checkpoint_seconds)


def write_results(out: str | Path, public: Results, private: Results, console: Console) -> None:
    from vestige_analysis import run_folder

    if kept := run_folder.write_run(Path(out), public, private):
        console.print(f"{out} held other results. They are now in {kept}")
