"""Many runs as one table: defences by attacks, or unlearning methods by auditors."""

from collections.abc import Mapping

from vestige_analysis.results import Fields, Results
from vestige_analysis.verdicts.unlearning import CALIBRATED, U_LIRA

SHOWN = ("auc", "auc_interval", "tpr_at_1_percent")


def matrix_of(runs: Mapping[str, Results]) -> Fields:
    """A defended run also brings the row of its undefended twin, once for all that share it."""
    if all(run["kind"] == "unlearning" for run in runs.values()):
        return {
            "of": "methods",
            "rows": [row | {"run": name} for name, run in runs.items() for row in method_rows(run)],
        }
    twins: list[Fields] = []
    for name, run in runs.items():
        twin = defence_row(run["twin"], "none") if "twin" in run else None
        if twin and all(twin["cells"] != other["cells"] for other in twins):
            twins.append(twin | {"run": f"twin of {name}"})
    rows = [defence_row(run) | {"run": name} for name, run in runs.items()]
    return {
        "of": "defences",
        "rows": [one for one in twins if all(one["cells"] != row["cells"] for row in rows)] + rows,
    }


def defence_row(run: Results, name: str | None = None) -> Fields:
    utility, cells = run.get("utility", {}), {name: _cell(one) for name, one in run["attacks"].items()}
    return {
        "name": name or run.get("config", {}).get("defense", {}).get("kind", "none"),
        "verdict": run["verdict"],
        "return": utility.get("member_return", utility.get("return")),
        "unseen_return": utility.get("non_member_return"),
        "strongest": max(cells, key=lambda attack: cells[attack]["auc"]),
        "cells": cells,
    }


def method_rows(run: Results) -> list[Fields]:
    """An auditor that only says yes or no has the AUC of that answer, on forgotten against never-seen trajectories."""
    rows, tests = [], [CALIBRATED, *run["config"].get("attacks", ()), U_LIRA]
    for name, method in run["methods"].items():
        views = {test: method["views"][test] for test in tests if test in method["views"]}
        cells = {test: {"auc": one["auc"], "auc_interval": one.get("auc_interval")} for test, one in views.items()}
        cells[CALIBRATED] = _cell(method)
        for auditor, called in method["called_members"].items():
            auc = (1 + called["unlearning"]["rate"] - called["unseen"]["rate"]) / 2
            cells[auditor] = {"auc": auc, "auc_interval": called["unlearning"].get("auc_interval")}
        head = {key: method[key] for key in ("verdict", "return", "time_share")}
        rows.append(
            {"name": name, **head, "strongest": max(cells, key=lambda test: cells[test]["auc"]), "cells": cells}
        )
    return rows


def _cell(measured: Results) -> Fields:
    return {key: measured[key] for key in SHOWN if key in measured}
