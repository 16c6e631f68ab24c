"""Set runs beside the first. Where two share their records and memberships, the difference is paired."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from vestige_analysis.results import Fields, Results, header
from vestige_analysis.results.comparison import ComparisonResult, Difference, Matrix
from vestige_analysis.stats import intervals
from vestige_analysis.verdicts.matrix import matrix_of

COMPARED = dict.fromkeys(("study", "offline", "audit", "analysis"), "attacks") | {"unlearning": "methods"}  # by kind


def comparable(runs: Mapping[str, Results]) -> bool:
    return len(runs) > 1 and {COMPARED.get(run["kind"]) for run in runs.values()} in ({"attacks"}, {"methods"})


def compare(runs: Mapping[str, Results]) -> ComparisonResult:
    """Pairing takes a run's private results. The comparison itself names no record."""
    (baseline, first), *others = runs.items()
    rows = [cast(Difference, row | {"run": name}) for name, run in others for row in _differences(first, run)]
    return {
        "kind": "comparison",
        **header(),
        "baseline": baseline,
        "differences": rows,
        "matrix": cast(Matrix, matrix_of(runs)),
    }


def _differences(first: Results, second: Results) -> list[Fields]:
    kind, rows = COMPARED[first["kind"]], []
    before, after = _records(first), _records(second)
    paired = bool(before) and [(r["id"], r["member"]) for r in before] == [(r["id"], r["member"]) for r in after]
    for name in [name for name in first[kind] if name in second[kind]]:
        one, other = first[kind][name], second[kind][name]
        gap = intervals.difference_interval(_auc(after, name), _auc(before, name)) if paired else None
        aucs = [(row["auc"], row["auc_interval"]) for row in (one, other)]
        rows.append(_row(f"AUC of {name}", aucs[0], aucs[1], gap))
        if "return_interval" in one and "return_interval" in other:
            rows.append(_row(f"return of {name}", *((row["return"], row["return_interval"]) for row in (one, other))))
    played = all(run.get("simulator") for run in (first, second))  # only then does an agent have returns
    for side in ("member", "non_member") if played else ():
        returns = [_returns(run, side) for run in (first, second)]
        both = [(float(one.mean()), intervals.mean_interval(one) if one.size > 1 else None) for one in returns]
        gap = intervals.mean_interval(returns[1] - returns[0]) if paired and returns[0].size > 1 else None
        rows.append(_row(f"return on {side.replace('_', '-')}s", both[0], both[1], gap))
    return rows


def _row(measure: str, first: Any, second: Any, paired: Any = None) -> Fields:
    (before, around_before), (after, around_after) = first, second
    interval = paired and list(paired)
    if not paired and around_before and around_after:  # Newcombe's, for independent estimates
        below = np.hypot(after - around_after[0], around_before[1] - before)
        above = np.hypot(around_after[1] - after, before - around_before[0])
        interval = [float(after - before - below), float(after - before + above)]
    figures = {"baseline": before, "value": after, "difference": after - before, "interval": interval}
    return {"measure": measure, **figures, "paired": bool(paired)}


def _returns(run: Results, side: str) -> np.ndarray:
    """A study has one for each target, and an audit has only its one agent's."""
    utility = run["utility"]
    return np.array([utility[f"{side}_returns"] if run["kind"] == "study" else [utility[f"{side}_return"]]])


def _records(run: Results) -> list[Results]:
    return sorted(run.get("records", []), key=lambda record: (record["id"], record["member"]))


def _auc(records: list[Results], name: str) -> intervals.Estimate:
    scores, member = zip(*((record["scores"][name], record["member"]) for record in records), strict=True)
    return intervals.auc(np.transpose(scores), np.transpose(member))
