"""Set runs beside the first. Where two share their records and memberships, the difference is paired."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vestige_analysis import statistics
from vestige_analysis.audit import FORMAT

Results = Mapping[str, Any]


def comparable(runs: Mapping[str, Results]) -> bool:
    return len(runs) > 1 and any(all(key in run for run in runs.values()) for key in ("attacks", "methods"))


def compare(runs: Mapping[str, Results]) -> dict[str, Any]:
    """Pairing takes a run's private results. The comparison itself names no record."""
    (baseline, first), *others = runs.items()
    return {
        "format": FORMAT,
        "versions": first["versions"],
        "baseline": baseline,
        "differences": [row | {"run": name} for name, run in others for row in _differences(first, run)],
    }


def _differences(first: Results, second: Results) -> list[dict[str, Any]]:
    kind, rows = "attacks" if "attacks" in first else "methods", []
    before, after = _records(first), _records(second)
    paired = bool(before) and [(r["id"], r["member"]) for r in before] == [(r["id"], r["member"]) for r in after]
    for name in filter(second[kind].__contains__, first[kind]):
        one, other = first[kind][name], second[kind][name]
        gap = statistics.difference_interval(_auc(after, name), _auc(before, name)) if paired else None
        rows.append(
            _row(f"AUC of {name}", (one["auc"], one["auc_interval"]), (other["auc"], other["auc_interval"]), gap)
        )
        if "return_interval" in one and "return_interval" in other:
            rows.append(_row(f"return of {name}", *((row["return"], row["return_interval"]) for row in (one, other))))
    for side in ("member", "non_member") if kind == "attacks" and "utility" in first and "utility" in second else ():
        returns = [np.array([run["utility"][f"{side}_returns"]]) for run in (first, second)]
        both = [(float(one.mean()), statistics.mean_interval(one) if one.size > 1 else None) for one in returns]
        gap = statistics.mean_interval(returns[1] - returns[0]) if paired and returns[0].size > 1 else None
        rows.append(_row(f"return on {side.replace('_', '-')}s", both[0], both[1], gap))
    return rows


def _row(measure: str, first: Any, second: Any, paired: Any = None) -> dict[str, Any]:
    (before, around_before), (after, around_after) = first, second
    interval = paired and list(paired)
    if not paired and around_before and around_after:  # Newcombe's, for independent estimates
        below = np.hypot(after - around_after[0], around_before[1] - before)
        above = np.hypot(around_after[1] - after, before - around_before[0])
        interval = [float(after - before - below), float(after - before + above)]
    figures = {"baseline": before, "value": after, "difference": after - before, "interval": interval}
    return {"measure": measure, **figures, "paired": bool(paired)}


def _records(run: Results) -> list[Results]:
    return sorted(run.get("records", []), key=lambda record: record["id"])


def _auc(records: list[Results], name: str) -> statistics.Estimate:
    scores, member = zip(*((record["scores"][name], record["member"]) for record in records), strict=True)
    return statistics.auc(np.transpose(scores), np.transpose(member))
