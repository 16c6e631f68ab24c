"""Studies, sweeps, reports and datasets."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vestige.api.context import ColumnRoles, Place, console_for, run_in
from vestige.runtime.jobs import PlannedAgent
from vestige.workflows.options import DEFAULT_STORE
from vestige_analysis.errors import Failure, UserError
from vestige_analysis.results import Fields

Source = str | Path | Mapping[str, Any]


def run(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: Place,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    quiet: bool = False,
    wandb: str | None = None,
    wandb_offline: bool = False,
) -> Fields:
    """Run an online or an unlearning study, and write its results and report.

    Args:
        source: A preset's name, a YAML file, or a mapping of settings.
        overrides: Values by dotted key, which win over the source's.
        out: The folder to write.
        store: The folder or URI where agents are kept for reuse.
        address: A Ray cluster to join. Without it, one starts on loopback.
        quiet: Print nothing.
        wandb: A W&B project to mirror the public results in. With `wandb_offline`, nothing is uploaded.

    Returns:
        What results.json holds, with the `kind` "study" or "unlearning".

    Example:
        run("demo", {"shadows": 8}, out="runs/demo")["attacks"]["calibrated"]["auc"]
    """
    from vestige.workflows import leaderboard
    from vestige.workflows.studies import Layers, note_study, plan_study

    plan, study = plan_study(Layers.read(source, overrides), console_for(quiet).print)
    from vestige.runtime.tracking.mirror import Mirror

    here = run_in(out, store, address, quiet)
    with Mirror(wandb, wandb_offline, here.out, here.console) as mirror:
        here.prepare(plan.config)
        with here.scheduler(plan.config, mirror.watch) as scheduler:
            here.console.print(plan.summary())
            public, private = study.run_study(plan, scheduler)
        if source in (leaderboard.DEFENCES, leaderboard.METHODS):
            public["leaderboard"] = private["leaderboard"] = leaderboard.beside_published(public)
        here.write(public, private)
        note_study(plan, here.store, here.out)
        mirror.publish(here.out.resolve().name, public, json.dumps(private["config"]), whole=True)
    return public


def sweep(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: Place,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    quiet: bool = False,
    wandb: str | None = None,
    wandb_offline: bool = False,
) -> Fields:
    """Run a study for each setting of `sweep.space`, under Ray Tune. The arguments are those of `run`.

    Returns:
        What results.json holds, with the `kind` "sweep".

    Example:
        sweep("demo", {"sweep.space.shadows": [2, 4]}, out="runs/shadows")["settings"]
    """
    from vestige.runtime.tracking.mirror import Mirror
    from vestige.workflows.studies import Layers
    from vestige.workflows.sweep.run import plans, run_sweep
    from vestige.workflows.sweep.space import Space

    next(plans(space := Space.of(Layers.read(source, overrides))))
    here = run_in(out, store, address, quiet)
    with Mirror(wandb, wandb_offline, here.out, here.console) as mirror:
        here.prepare(space.shared)
        with here.pool(space.shared) as pool:
            here.console.print(
                f"Trials: {'up to ' if space.searched or space.settings.scheduler else ''}{len(space.trials()):,}"
            )
            public, private = run_sweep(space, pool, here.out, here.console, mirror)
        here.write(public, private)
        mirror.publish(here.out.resolve().name, public, "the sweep", whole=True)
    return dict(public)


def dry_run(
    source: Source, overrides: Mapping[str, Any] | None = None, *, store: Place = DEFAULT_STORE, quiet: bool = False
) -> list[PlannedAgent]:
    """List the agents that a run or a sweep needs, and start nothing. The arguments are those of `run`.

    Returns:
        Each agent, as far as is known before training.

    Example:
        sum(not agent.stored for agent in dry_run("demo"))
    """
    from vestige.runtime.store import Store
    from vestige.workflows.studies import Layers, plan_study

    layers = Layers.read(source, overrides)
    if any("sweep" in layer for layer in layers):
        from vestige.workflows.sweep.run import plans
        from vestige.workflows.sweep.space import Space

        studies = [(f"{name}: ", plan, study) for name, plan, study in plans(Space.of(layers))]
    else:
        studies = [("", *plan_study(layers, console_for(quiet).print))]
    agents: dict[str, PlannedAgent] = {}
    for prefix, plan, study in studies:
        for key, agent in study.planned_agents(plan, Store(store).get).items():
            agents.setdefault(key, replace(agent, name=prefix + agent.name))
    return list(agents.values())


def report(folder: Place) -> Fields:
    """Draw the reports of the run in `folder` again, and export its tables and figures.

    Returns:
        What its results.json holds.

    Example:
        report("runs/demo")["verdict"]
    """
    from vestige_analysis.reports import run_folder

    results = run_folder.rewrite_reports(Path(folder))
    run_folder.export(Path(folder), results)
    return results


def compare(folders: Sequence[str | Path], *, out: Place) -> Fields:
    """Set the runs in `folders` beside the first of them, and write the comparison into the folder `out`.

    Returns:
        What results.json holds, with the `kind` "comparison".

    Example:
        compare(["runs/plain", "runs/defended"], out="runs/comparison")["differences"]
    """
    from vestige_analysis.reports import run_folder
    from vestige_analysis.verdicts import comparison

    places = list(dict.fromkeys(Path(folder).resolve() for folder in folders))
    if Path(out).resolve() in places:
        raise UserError(f"{out} is one of the runs: choose another --out")
    depth = next(depth for depth in range(1, 999) if len({place.parts[-depth:] for place in places}) == len(places))
    runs = {"/".join(place.parts[-depth:]): run_folder.fullest_results(place) for place in places}
    if not comparison.comparable(runs):
        raise UserError("a comparison takes two or more studies of attacks, or two or more of unlearning")
    results = dict(comparison.compare(runs))
    run_folder.prepare(Path(out))
    run_folder.write_run(Path(out), results, results)
    run_folder.export(Path(out), results)
    return results


def save_dashboard(project: str) -> str:
    """Save Vestige's W&B workspace to `project`, which is written as ENTITY/PROJECT.

    Returns:
        The workspace's address.

    Example:
        save_dashboard("my-team/vestige")
    """
    from vestige.runtime.tracking.mirror import check_key, split_project

    entity, name = split_project(project)
    if not entity:
        raise UserError(f"a dashboard needs ENTITY/PROJECT, not {project}")
    check_key()

    from vestige.runtime.tracking.dashboard import workspace

    try:
        return workspace(entity, name).save().url
    except Exception as error:
        raise Failure(f"W&B did not save the dashboard: {error}") from None


def dataset_info(source: str | Path, *, step_limit: int | None = None, columns: ColumnRoles = None) -> dict[str, Any]:
    """Check a dataset and describe it.

    Args:
        source: A file or folder in any format of docs/datasets.md, or a local Minari id.
        step_limit: Where episodes end in a file that marks no time-outs.
        columns: A table's columns by role, such as `{"episode": "stay", "action": ["a", "b"]}`, or a YAML file of them.

    Returns:
        Its counts, shapes and hash, and `notes` on how it was read.

    Example:
        dataset_info("log.csv")["episodes"]
    """
    from vestige.records.logs import open_dataset
    from vestige.records.logs.columns import parse_mapping

    return open_dataset(source, step_limit, parse_mapping(columns)).summary()


def collect_dataset(
    task: str, episodes: int, *, out: Place, step_limit: int | None = None, noise: float = 0.2, seed: int = 0
) -> dict[str, Any]:
    """Log so many `episodes` of a shipped behaviour policy into the new Minari folder `out`.

    Args:
        task: Hopper-v5, HalfCheetah-v5 or Walker2d-v5.
        step_limit: Steps in an episode, if not the task's own.
        noise: The standard deviation of the noise on actions.
        seed: Decides the starts and the noise.

    Returns:
        What `dataset_info` says of it.

    Example:
        collect_dataset("Hopper-v5", 100, out="hopper")["return"]
    """
    from vestige.workflows.collection import write_collection

    write_collection({"task": task, "episodes": episodes, "step_limit": step_limit, "noise": noise, "seed": seed}, out)
    return dataset_info(out)
