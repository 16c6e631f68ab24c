"""The main tables of any results as rows."""

import json
from collections.abc import Sequence

from vestige_analysis.reports.table_files import as_csv
from vestige_analysis.results import Fields, Results
from vestige_analysis.verdicts.sweep import headline


def tables(results: Results) -> dict[str, list[Fields]]:
    if results["kind"] == "sweep":
        found = {key: [_trial(one, results["method"]) for one in results[key]] for key in ("trials", "confirmations")}
        found["settings"] = [_setting(setting) for setting in results["settings"]]
    elif results["kind"] == "comparison":
        found = {"differences": [_difference(row) for row in results["differences"]]}
    elif results["kind"] == "protection":
        found = {stage: tables(results[stage])["attacks"] for stage in ("before", "after")}
    else:
        found = {
            kind: [{kind.removesuffix("s"): name} | _measures(row) for name, row in results.get(kind, {}).items()]
            for kind in ("attacks", "methods", "controls")
        }
    if matrix := results.get("leaderboard") or results.get("matrix"):
        found |= _of_matrix(matrix)
    return {name: rows for name, rows in found.items() if rows}


def _ranged(name: str, value: float | None, interval: Sequence[float] | None) -> Fields:
    return {name: value} | dict(zip((f"{name}_low", f"{name}_high"), interval or (None, None), strict=True))


def _measures(row: Results) -> Fields:
    found = {key: row[key] for key in ("needs", "verdict") if key in row}
    for key in filter(row.__contains__, ("auc", "accuracy", "return", "discounted_return")):
        found |= _ranged(key, row[key], row.get(f"{key}_interval"))
        found |= _low_rate(row) if key == "auc" else {}
    for column, rate in row.get("called_members", {}).get("trajauditor", {}).items():
        found[f"trajauditor_{column}"] = rate["rate"]
    return found | {key: row[key] for key in ("seconds", "time_share") if key in row}


def _of_matrix(matrix: Results) -> dict[str, list[Fields]]:
    """One table has an AUC for every attack or auditor, and a narrow one has only the highest."""
    whole, highest = [], []
    for row in matrix["rows"]:
        head, top = {matrix["of"].removesuffix("s"): row["name"], "run": row["run"]}, row["cells"][row["strongest"]]
        cells = (_ranged(name, cell["auc"], cell["auc_interval"]) for name, cell in row["cells"].items())
        whole.append(head | {key: value for cell in cells for key, value in cell.items()})
        costs = {key: row[key] for key in ("return", "unseen_return", "time_share") if key in row}
        highest.append(
            head
            | costs
            | _ranged("top_auc", top["auc"], top["auc_interval"])
            | _low_rate(top)
            | {"by": row["strongest"], "verdict": row["verdict"]}
        )
    return {"methods_by_auditors" if matrix["of"] == "methods" else "defences_by_attacks": whole, "summary": highest}


def _low_rate(row: Results) -> Fields:
    return (
        _ranged("tpr_at_1_percent", found["tpr"], found["interval"]) if (found := row.get("tpr_at_1_percent")) else {}
    )


def _parameters(parameters: Results) -> Fields:
    return {key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in parameters.items()}


def _trial(trial: Results, method: str) -> Fields:
    row = _parameters(trial["parameters"]) | {"repetition": trial["repetition"], "error": trial["error"]}
    if trial["error"]:
        return row
    scored = trial["methods" if trial["kind"] == "unlearning" else "attacks"]
    return row | headline(trial, method) | {f"auc_{name}": one["auc"] for name, one in scored.items()}


def _setting(setting: Results) -> Fields:
    row = _parameters(setting["parameters"]) | {
        key: setting[key] for key in ("repetitions", "strongest", "on_front") if key in setting
    }
    for key in "auc", "return", "loss":
        row |= _ranged(key, setting[key]["mean"], setting[key]["interval"])
    return row


def _difference(row: Results) -> Fields:
    head = {key: row[key] for key in ("run", "measure", "baseline", "value")}
    return head | _ranged("difference", row["difference"], row["interval"]) | {"paired": row["paired"]}


def exposure_csv(table: Sequence[Fields]) -> str:
    """A line for each record and target."""
    names = [field for field in table[0] if field not in ("exposure", "member", "scores")]
    lines, taken = [], {*table[0], "target"}
    for row in table:
        for target, member in enumerate(row["member"]):
            scores = {f"{name} score" if name in taken else name: own[target] for name, own in row["scores"].items()}
            about = {name: row[name] for name in [*names, "exposure"]}
            lines.append(about | {"target": target + 1, "member": int(member)} | scores)
    return as_csv(lines)
