"""From settings to a checked plan of an online, an offline or an unlearning study."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from vestige.runtime import plugins
from vestige.runtime.settings import merged, presets, read_settings
from vestige.runtime.store import Store
from vestige.workflows import leaderboard
from vestige.workflows.history.history import note_run
from vestige_analysis.errors import UserError
from vestige_analysis.results import flattened

# The key that names each kind of part.
KEYS = {
    "attack": "attacks",
    "signal": "signals",
    "defence": "defense.kind",
    "network": "recipe.network",
    "task": "task",
}
KEYS |= {"method": "methods", "auditor": "auditors"}


class Layers(NamedTuple):
    """A preset's settings give way where a defence needs others. The user's are refused instead."""

    preset: dict[str, Any]
    user: dict[str, Any]

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None) -> "Layers":
        written = source if isinstance(source, Mapping) else read_settings(source)
        preset, own = (written, {}) if str(source) in presets() else ({}, written)
        if source in (leaderboard.DEFENCES, leaderboard.METHODS):
            return cls(*leaderboard.protocol(str(source), merged(overrides or {})))
        return cls(merged(preset), merged(own, overrides or {}))


def own_parts(config: Mapping[str, Any]) -> list[str]:
    """The user's own parts that a study's whole config names."""
    named = flattened(config)
    lists = {kind: value if isinstance(value := named.get(key), list) else [value] for kind, key in KEYS.items()}
    return [name for kind, names in lists.items() for name in names if name and plugins.is_own(kind, name)]


def plan_study(layers: Layers, notify: Callable[[str], object]) -> tuple[Any, ModuleType]:
    """The plan, and the module that carries it out."""
    plan, study = _plan(layers, notify)
    plugins.check_named(plan.config.parameters, own_parts(plan.config.model_dump()))
    return plan, study


def _plan(layers: Layers, notify: Callable[[str], object]) -> tuple[Any, ModuleType]:
    settings = merged(*layers)
    if "sweep" in settings:
        raise UserError("these settings hold a sweep: use `vestige sweep`")
    if settings.get("study") == "offline":
        from vestige.workflows.offline import plan as offline_plan
        from vestige.workflows.offline import run as offline_run

        return offline_plan.make_plan(layers.preset, layers.user, notify), offline_run
    if "study" in settings:
        from vestige.workflows.unlearning import plan as unlearning_plan
        from vestige.workflows.unlearning import run as unlearning_run

        return unlearning_plan.make_plan(settings), unlearning_run
    if misplaced := [key for key in ("data", "agent", "methods", "unlearning") if key in settings]:
        raise UserError(
            f"{misplaced[0]} is a key of a study on a log, which needs `study: unlearning` or `study: offline`"
        )

    from vestige.workflows.study import run
    from vestige.workflows.study.config import configure
    from vestige.workflows.study.defended import defended
    from vestige.workflows.study.plan import make_plan

    config, task = configure(settings)
    notices: list[str] = []
    plan = make_plan(defended(config, task, layers.user, layers.preset, notices.append), task)
    for notice in notices:  # only now: a mistake gets one message
        notify(notice)
    return plan, run


def note_study(plan: Any, store: Store, folder: Path) -> None:
    """So that `purge` finds the private files that name the people of a user's log."""
    if dataset := getattr(plan, "dataset", None):
        note_run(store, folder, dataset.usable.traces)
