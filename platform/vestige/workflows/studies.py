"""From settings to a checked plan of an online, an offline or an unlearning study."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from vestige.runtime.settings import merged, presets, read_settings
from vestige_analysis.errors import UserError


class Layers(NamedTuple):
    """A preset's settings give way where a defence needs others. The user's are refused instead."""

    preset: dict[str, Any]
    user: dict[str, Any]

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None) -> "Layers":
        written = source if isinstance(source, Mapping) else read_settings(source)
        preset, own = (written, {}) if str(source) in presets() else ({}, written)
        return cls(merged(preset), merged(own, overrides or {}))


def plan_study(layers: Layers, notify: Callable[[str], object]) -> tuple[Any, ModuleType]:
    """The plan, and the module that carries it out."""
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
