"""What is said before any training: the request, the verdicts within reach, and their cost."""

from dataclasses import dataclass
from typing import Any

from vestige.runtime.store import Store
from vestige.training.d3rlpy.cost import seconds_per_update, wall_time
from vestige.workflows.deletion import evidence
from vestige.workflows.deletion.references import COUNTS, References, choose_references
from vestige.workflows.deletion.removal import Removal
from vestige.workflows.deletion.request import DeletionRequest
from vestige_analysis.verdicts.verification import reach

NO_REFERENCES = References([], [], 0)


@dataclass(frozen=True)
class Forecast:
    method: str | None  # None for `verify`
    exact: bool
    references: References
    reach: dict[str, Any]
    unaudited: str | None  # why there will be no audit
    text: str


def look_ahead(request: DeletionRequest, store: Store, removal: Removal | None, exact: bool, audited: bool) -> Forecast:
    pace, count, selection = (
        seconds_per_update(request.blueprint, request.retained),
        len(request.forgotten),
        request.selection,
    )
    needed = audited and not exact and count
    references = choose_references(request, store, pace, at_any_cost=not removal) if needed else NO_REFERENCES
    unit = evidence.units(request)
    within = reach(max(len(set(unit[:count])), 1), len(references), len(set(unit[count:])) if references else 0)
    owners = f"Owners selected: {len(selection.spellings):,} ({', '.join(map(repr, selection.spellings))})"
    if len(selection.spellings) > len(request.options.owners):
        owners += ". That is more than were named: --exact takes each --owner as one name, as typed."
    lines = [
        "{}, trained for {steps:,} updates (from {source})".format(request.original.algorithm, **request.training),
        f"Episodes: {sum(selection.chosen):,} to remove, {sum(request.kept):,} to keep",
        *[f"Of those, {selection.copies:,} were not named, but equal one that was."] * bool(selection.copies),
        *[owners] * bool(selection.spellings),
        *request.dataset.notes,
        *[f"Already removed by an earlier request: {len(selection.earlier):,} of the names."] * bool(selection.earlier),
    ]
    if not request.keeps_bounds:
        lines.append("The action scaler may hold a removed value. Only retraining and shrink-perturb fit it anew.")
    if removal:
        cost = wall_time([job.steps for job in removal.jobs.values()], pace)
        lines.append(f"Method: {removal.method}, about {_duration(cost)} on two cores")
    unaudited = None
    if exact:
        lines.append("Within reach: exact, which needs no audit.")
    elif not len(references):
        unaudited = "The audit was skipped, so nothing shows whether the method worked."
        if references.seconds:
            cause = f"{COUNTS[-1]} references would take about {_duration(references.seconds)}"
            unaudited = f"No audit was run, since {cause}. `vestige verify` runs one."
        lines.append(f"Within reach: inconclusive only. {unaudited}")
    else:
        against = f"{len(unit) - count:,} held-out episodes" if request.held_out else f"{len(references)} references"
        cost = references.seconds
        lines.append(f"Audit: against {against}. Training {len(references.jobs)} agents takes about {_duration(cost)}")
        verdicts = [name for name in ("still-detectable", "not-detectable") if within[name]]
        lines.append(f"Within reach: {', '.join([*verdicts, 'inconclusive'])}.")
        if not within["not-detectable"]:
            lines.append(f"Expect inconclusive: not-detectable takes about {within['episodes_needed']:,} episodes.")
    if not exact:
        lines.append(f"--method retrain would give exact, in about {_duration(request.training['steps'] * pace)}.")
    return Forecast(removal.method if removal else None, exact, references, within, unaudited, "\n".join(lines))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
