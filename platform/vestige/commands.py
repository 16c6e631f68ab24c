"""The functions behind the commands. A notebook calls these."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from rich.console import Console

from vestige_analysis.errors import UserError

DEFAULT_STORE = "vestige-store"
Source = str | Path | Mapping[str, Any]

# The imports that take seconds are inside the functions, so that `--help` answers at once.


@dataclass(frozen=True)
class PlannedAgent:
    name: str
    records: int
    max_frames: int  # for an offline agent, its updates
    stored: bool


def run(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    store: str | Path = DEFAULT_STORE,
    address: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Run a study, write its folder `out`, and return what results.json holds.

    `source` is a preset's name, a YAML file or a mapping. `overrides` maps dotted keys to values.
    """
    console = _console(quiet)
    plan, study = _plan(source, overrides, console)

    from vestige.scheduler import Scheduler
    from vestige.store import Store
    from vestige_analysis import run_folder

    entries = Store(store)
    run_folder.prepare(Path(out))
    entries.prepare()
    console.print(plan.summary())
    with Scheduler(entries, address, plan.config.workers, plan.config.gpus, console) as scheduler:
        public, private = study.run_study(plan, scheduler)
    if kept := run_folder.write_run(Path(out), public, private):
        console.print(f"{out} held other results. They are now in {kept}")
    return public


def dry_run(
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    store: str | Path = DEFAULT_STORE,
    quiet: bool = False,
) -> list[PlannedAgent]:
    """The agents that `run` needs, as far as is known before training. Starts nothing and writes nothing."""
    from vestige.store import Store

    plan, study = _plan(source, overrides, _console(quiet))
    return [PlannedAgent(*agent) for agent in study.planned_agents(plan, Store(store).get)]


def report(folder: str | Path) -> dict[str, Any]:
    """Draw a run's reports again from its results, and return what results.json holds."""
    from vestige_analysis.run_folder import rewrite_reports

    return rewrite_reports(Path(folder))


def dataset_info(source: str | Path, *, step_limit: int | None = None) -> dict[str, Any]:
    """Check a dataset and describe it. `source` is a D4RL file, a d3rlpy file, or a Minari folder or local id."""
    from vestige.offline.datasets import open_dataset

    return open_dataset(source, step_limit).summary()


def collect_dataset(
    task: str, episodes: int, *, out: str | Path, step_limit: int | None = None, noise: float = 0.2, seed: int = 0
) -> dict[str, Any]:
    """Log episodes of a shipped behaviour policy into a new Minari folder, and describe it."""
    from vestige.offline.collection import write_collection

    write_collection({"task": task, "episodes": episodes, "step_limit": step_limit, "noise": noise, "seed": seed}, out)
    return dataset_info(out)


def _console(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _plan(source: Source, overrides: Mapping[str, Any] | None, console: Console) -> tuple[Any, ModuleType]:
    """A checked plan, and the module that carries it out."""
    from vestige.settings import merged, presets, read_settings

    written = source if isinstance(source, Mapping) else read_settings(source)
    preset, own = (written, {}) if str(source) in presets() else ({}, written)
    user = merged(own, overrides or {})
    settings = merged(preset, user)
    if "study" in settings:
        from vestige.offline import plan as offline_plan
        from vestige.offline import study as offline_study

        return offline_plan.make_plan(settings), offline_study
    if misplaced := [key for key in ("data", "agent", "methods", "unlearning") if key in settings]:
        raise UserError(f"{misplaced[0]} is a key of an unlearning study, which needs `study: unlearning`")

    from vestige.online import study
    from vestige.online.config import configure
    from vestige.online.defences.rules import defended
    from vestige.online.plan import make_plan

    config, task = configure(settings)
    notices: list[str] = []
    plan = make_plan(defended(config, task, user, preset, notices.append), task)
    for notice in notices:  # only now: a mistake gets one message
        console.print(notice)
    return plan, study
