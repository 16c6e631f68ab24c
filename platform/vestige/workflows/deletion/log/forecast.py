"""What is decided and said before any training: the audit, the verdicts within reach, and their cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import or_

from vestige.runtime.store import Store
from vestige.training.d3rlpy.cost import wall_time
from vestige.unlearning.trainer import Unlearner
from vestige.workflows.deletion.log import evidence, stand_ins
from vestige.workflows.deletion.log.references import (
    BUDGET_SECONDS,
    COUNTS,
    References,
    choose_references,
    paired_references,
)
from vestige.workflows.deletion.log.removal import Removal
from vestige.workflows.deletion.log.request import LogRequest
from vestige.workflows.deletion.plan import SKIPPED
from vestige.workflows.raw_tables import KEEPS_ROWS
from vestige_analysis.evidence import person
from vestige_analysis.evidence.episodes import reach
from vestige_analysis.results.deletion import Reach

CHEAP_SECONDS = 300  # a retraining that takes no longer is always preferred
MOST_NAMED = 20


@dataclass(frozen=True)
class Forecast:
    removal: Removal | None  # None for `verify`
    exact: bool
    pace: float  # seconds for an update, or 0 if that is unknown
    references: References
    trial: stand_ins.Trial | None = None
    unaudited: str | None = None  # why there will be no audit
    advice: str | None = None  # how to get the evidence for one person, if it was left out for its cost

    @property
    def audit_seconds(self) -> float:
        trial = wall_time(self.trial.updates, self.pace) if self.trial else 0
        return trial + (self.references.seconds if len(self.references) else 0)

    def reach(self, request: LogRequest) -> Reach:
        unit, count = evidence.units(request), len(request.forgotten)
        held_out = len(set(unit[count:])) if self.references else 0
        found = reach(max(len(set(unit[:count])), 1), len(self.references), held_out)
        if self.trial:
            owners = len({*map(request.retained.owners.get, request.retained.ids)})
            found["not-detectable"] = bool(self.trial.unlearner) and owners >= person.OWNERS_NEEDED
        return found


def look_ahead(
    request: LogRequest,
    store: Store,
    removal: Removal | None,
    exact: bool,
    audited: bool,
    method: Unlearner | None,
) -> Forecast:
    pace = request.original.trainer().seconds_per_update(request.retained)
    if exact:
        return Forecast(removal, True, pace, References())
    if not (audited and all(part.forgotten for part in request.each)):
        return Forecast(removal, False, pace, References(), unaudited=SKIPPED)
    advice = None
    if stand_ins.is_for_one_person(request):
        pairs = request.options.references or stand_ins.PAIRS
        trial = stand_ins.plan_trial(request, store, method, pairs)
        forecast = Forecast(removal, False, pace, paired_references(request, store, pace, pairs), trial)
        if request.options.references or not removal or forecast.audit_seconds <= BUDGET_SECONDS:
            return forecast
        cost = _duration(forecast.audit_seconds)
        advice = f"--references {pairs} would try the method on stand-in owners, in about {cost}, once for this log."
    references = choose_references(request, store, pace, at_any_cost=not removal)
    cause = f"{COUNTS[-1]} references would take about {_duration(references.seconds)}"
    unaudited = None if len(references) else f"No audit was run, since {cause}. `vestige verify` runs one."
    return Forecast(removal, False, pace, references, None, unaudited, advice)


def about_the_request(request: LogRequest) -> Iterator[str]:
    original, selection = request.original, request.selection
    length = ", trained for {steps:,} updates (from {source})" if original.length["steps"] else " agent, from {source}"
    sampling = "".join(f", --{name.replace('_', '-')} {count}" for name, count in original.sampling.items())
    yield original.algorithm + length.format(**original.length) + sampling
    new = f", of which {len(request.added):,} are new" if request.added else ""
    yield f"Episodes: {sum(selection.chosen):,} to remove, {sum(request.kept):,} to keep{new}"
    if selection.copies:
        yield f"Of those, {selection.copies:,} were not named, but equal one that was."
    if request.equal_retained:
        yield f"Of those, {len(request.equal_retained):,} equal an episode of another owner, which stays."
    if selection.spellings:
        yield f"Owners selected: {len(selection.spellings):,} ({', '.join(map(repr, selection.spellings))})"
    if alike := request.near_misses:
        yield f"Not selected, though the name is nearly the same: {_named(alike)}. If it is the same person, add it."
    for column, count in request.name_remains_in.items():
        yield f"The column {column}, which no agent reads, holds a removed name in {count:,} rows of other owners."
    if request.transformer and request.transformer.keeps_rows(int(request.retained.lengths.sum())):
        yield KEEPS_ROWS
    if (others := request.seen_by_others) and others["episodes"]:
        yield "What they did stays in the observations of {owners:,} others of their group, in {steps:,} rows.".format(
            **others
        )
    if apart := len(request.kept) - sum(request.kept) - sum(map(or_, selection.chosen, request.returned)):
        yield f"No agent trains on {apart:,} further episodes, which `protect` held out or a later request removed."
    yield from who_came_back(request)
    yield from request.dataset.notes
    if selection.earlier:
        yield f"Already removed by an earlier request: {len(selection.earlier):,} of the names."
    if not original.keeps_bounds:
        yield "The action scaler may hold a removed value. Only retraining, relearn and shrink-perturb fit it anew."


def who_came_back(request: LogRequest) -> Iterator[str]:
    if episodes := request.came_back["episodes"]:
        whose = (
            f"of {_named(owners)}" if (owners := request.came_back["owners"]) else f"with the ids {_named(episodes)}"
        )
        yield (
            f"The dataset brings back {len(episodes):,} episodes {whose}, which an earlier request covers. "
            "They are left out here. Remove them where the dataset comes from, too."
        )


def about_the_work(request: LogRequest, forecast: Forecast) -> Iterator[str]:
    removal, pace, references = forecast.removal, forecast.pace, forecast.references
    seconds, retraining = wall_time(removal.updates if removal else [], pace), request.original.length["steps"] * pace
    if removal:
        yield f"Method: {removal.method}" + (f", about {_duration(seconds)} on two cores" if pace else "")
    if forecast.exact:
        yield "Verdict to expect: exact, which needs no audit" + (", so no attack is run." if request.attacks else ".")
        if removal and removal.method == "retrain" and retraining > CHEAP_SECONDS and request.forgotten:
            yield "--method relearn takes about an eighth of that, but is not exact, and its first audit takes longer."
        return
    if forecast.unaudited:
        yield f"Possible verdicts: inconclusive only. {forecast.unaudited}"
    else:
        held_out, count = len(evidence.held_out(request)), len(references.jobs)
        against = f"{held_out:,} held-out episodes" if held_out else f"{len(references)} references"
        if trial := forecast.trial:
            against += " and a stored trial on stand-in owners" if trial.stored else " and a trial on stand-in owners"
            count += len(trial.jobs) * (1 + bool(trial.unlearner))
        cost = f" takes about {_duration(forecast.audit_seconds)}" if pace and count else ""
        yield f"Audit: against {against}. " + (f"Training {count} agents{cost}" if count else "Nothing needs training")
        within = forecast.reach(request.each[0])
        verdicts = [name for name in ("still-detectable", "not-detectable") if within[name]]
        yield f"Possible verdicts: {', '.join([*verdicts, 'inconclusive'])}."
        if not (within["not-detectable"] or trial):
            yield f"Expect inconclusive: not-detectable takes about {within['episodes_needed']:,} episodes."
    yield from filter(None, [forecast.advice])
    preferred = removal and retraining <= max(CHEAP_SECONDS, seconds + forecast.audit_seconds)
    cost = f", in about {_duration(retraining)}" if pace else ""
    yield f"--method retrain would give exact{cost}." + (" That is cheap enough to prefer." if preferred else "")


def _named(names: list[str]) -> str:
    shown = ", ".join(map(repr, names[:MOST_NAMED]))
    return f"{shown} and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else shown


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
