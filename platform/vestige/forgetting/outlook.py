"""What is said before any training: the request, the verdicts within reach, and their cost."""

from dataclasses import dataclass
from typing import Any

from vestige.forgetting import evidence
from vestige.forgetting.case import Case
from vestige.forgetting.references import COUNTS, Panel, choose_panel, seconds_per_update, wall_time
from vestige.forgetting.removal import Removal
from vestige.store import Store
from vestige_analysis.verification import reach

NO_PANEL = Panel([], [], 0)


@dataclass(frozen=True)
class Outlook:
    panel: Panel
    reach: dict[str, Any]
    unaudited: str | None  # why there will be no audit
    text: str


def look_ahead(case: Case, store: Store, removal: Removal | None, exact: bool, audited: bool) -> Outlook:
    pace, count = seconds_per_update(case), len(case.forgotten)
    panel = choose_panel(case, store, pace, at_any_cost=not removal) if audited and not exact and count else NO_PANEL
    unit = evidence.units(case)
    sizes = len(set(unit[:count])), len(set(unit[count:]))
    within = reach(max(sizes[0], 1), len(panel), sizes[1] if len(panel) else 0)
    lines = [
        f"{case.original.algorithm}, trained for {case.training['steps']:,} updates (from {case.training['source']})",
        f"Episodes: {sum(case.selection.chosen):,} to remove, {sum(case.kept):,} to keep",
        *[f"Owners: {', '.join(case.selection.spellings)}"] * bool(case.selection.spellings),
        *case.dataset.notes,
        *[f"Of those, {case.selection.copies:,} were not named, but equal one that was."] * bool(case.selection.copies),
        *[f"Already removed by an earlier request: {case.selection.repeated:,} of the names."]
        * bool(case.selection.repeated),
    ]
    if removal:
        cost = wall_time([job.steps for job in removal.jobs.values()], pace)
        lines.append(f"Method: {removal.method}, about {_duration(cost)}")
    unaudited = None
    if exact:
        lines.append("Within reach: exact, which needs no audit.")
    elif not len(panel):
        unaudited = "The audit was skipped, so nothing shows whether the method worked."
        if panel.seconds:
            unaudited = (
                f"No audit was run, since {COUNTS[-1]} references would take about {_duration(panel.seconds)}. "
                "`vestige verify` runs one."
            )
        lines.append(f"Within reach: inconclusive only. {unaudited}")
    else:
        against = f"{len(unit) - count:,} held-out episodes" if case.held_out else f"{len(panel)} references"
        lines.append(
            f"Audit: against {against}. Training {len(panel.jobs)} agents for it takes about {_duration(panel.seconds)}"
        )
        verdicts = [name for name in ("still-detectable", "not-detectable") if within[name]]
        lines.append(f"Within reach: {', '.join([*verdicts, 'inconclusive'])}.")
        if not within["not-detectable"]:
            lines.append(f"Expect inconclusive: not-detectable takes about {within['episodes_needed']:,} episodes.")
    if not exact:
        lines.append(f"--method retrain would give exact, in about {_duration(case.training['steps'] * pace)}.")
    return Outlook(panel, within, unaudited, "\n".join(lines))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
