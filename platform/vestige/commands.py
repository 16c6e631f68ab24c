"""The functions behind the commands. A notebook calls these."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

if TYPE_CHECKING:
    from vestige.online.plan import Plan

DEFAULT_STORE = "vestige-store"
Source = str | Path | Mapping[str, Any]

# The imports that take seconds are inside the functions, so that `--help` answers at once.


@dataclass(frozen=True)
class PlannedAgent:
    name: str
    records: int
    max_frames: int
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
    plan = _plan(source, overrides, console)

    from vestige.online.study import run_study
    from vestige.scheduler import Scheduler
    from vestige.store import Store
    from vestige_analysis import run_folder

    entries = Store(store)
    run_folder.prepare(Path(out))
    entries.prepare()
    console.print(plan.summary())
    with Scheduler(entries, address, plan.config.workers, plan.config.gpus, console) as scheduler:
        public, private = run_study(plan, scheduler)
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
    plan = _plan(source, overrides, _console(quiet))

    from vestige.online.training import first_trainings, stored_attempts
    from vestige.store import Store

    entries = Store(store)
    agents = []
    trainings = {job.key: job for arm in (plan.twin, plan) if arm for job in first_trainings(arm)}
    for first in trainings.values():
        _, due = stored_attempts(first, entries.get)
        agents.append(PlannedAgent((due or first).label, len(first.members), first.recipe.max_frames, not due))
    return agents


def report(folder: str | Path) -> dict[str, Any]:
    """Draw a run's reports again from its results, and return what results.json holds."""
    from vestige_analysis.run_folder import rewrite_reports

    return rewrite_reports(Path(folder))


def _console(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _plan(source: Source, overrides: Mapping[str, Any] | None, console: Console) -> "Plan":
    from vestige.settings import merged, presets, read_settings

    written = source if isinstance(source, Mapping) else read_settings(source)
    preset, own = (written, {}) if str(source) in presets() else ({}, written)
    user = merged(own, overrides or {})

    from vestige.online.config import configure
    from vestige.online.defences.rules import defended
    from vestige.online.plan import make_plan

    config, task = configure(merged(preset, user))
    notices: list[str] = []
    plan = make_plan(defended(config, task, user, preset, notices.append), task)
    for notice in notices:  # only now: a mistake gets one message
        console.print(notice)
    return plan
