"""The main tables of any results as rows, and rows as CSV or LaTeX."""

import csv
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from vestige_analysis.results import Fields, Results, former_names
from vestige_analysis.verdicts.sweep import headline

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}


def tables(results: Results) -> dict[str, list[Fields]]:
    results = shown_once(results)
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
    return {name: rows for name, rows in found.items() if rows}


def shown_once(results: Results) -> Results:
    """A page or a table shows each method under one name."""
    return former_names(results, listed=False) if results["kind"] in ("unlearning", "sweep") else results


def columns(rows: Sequence[Fields]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def as_csv(rows: Sequence[Fields]) -> str:
    file, names = io.StringIO(), columns(rows)
    lines: list[list[Any]] = [names, *([*map(row.get, names)] for row in rows)]
    csv.writer(file).writerows(map(_inert, line) for line in lines)
    return file.getvalue()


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


def as_latex(rows: Sequence[Fields]) -> str:
    """For booktabs. An interval goes into its figure's cell."""
    names = [name for name in columns(rows) if not name.endswith(("_low", "_high"))]

    def cell(row: Fields, name: str) -> str:
        ends = [row.get(f"{name}_{end}") for end in ("low", "high")]
        return _latex(row.get(name)) + ("" if None in ends else " ({}, {})".format(*map(_latex, ends)))

    cells = [map(_latex, names), *([cell(row, name) for name in names] for row in rows)]
    head, *body = (" & ".join(line) + r" \\" for line in cells)
    lines = [rf"\begin{{tabular}}{{{'l' * len(names)}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _inert(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _latex(cell: Any) -> str:
    if isinstance(cell, float):
        return f"${cell:.0f}$" if abs(cell) >= 100 else f"${cell:.3g}$" if abs(cell) >= 0.001 else f"${cell:z.4f}$"
    text = "" if cell is None else " ".join(str(cell).split())
    return re.sub(r"[][\\~^<>|&%$#_{}]", lambda found: LATEX.get(found[0], "\\" + found[0]), text)


def _ranged(name: str, value: float | None, interval: Sequence[float] | None) -> Fields:
    return {name: value} | dict(zip((f"{name}_low", f"{name}_high"), interval or (None, None), strict=True))


def _measures(row: Results) -> Fields:
    found = {key: row[key] for key in ("needs", "verdict") if key in row}
    for key in filter(row.__contains__, ("auc", "accuracy", "return", "discounted_return")):
        found |= _ranged(key, row[key], row.get(f"{key}_interval"))
    for column, rate in row.get("called_members", {}).get("trajauditor", {}).items():
        found[f"trajauditor_{column}"] = rate["rate"]
    return found | {key: row[key] for key in ("seconds", "time_share") if key in row}


def _parameters(parameters: Results) -> Fields:
    return {key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in parameters.items()}


def _trial(trial: Results, method: str) -> Fields:
    row = _parameters(trial["parameters"]) | {"repetition": trial["repetition"], "error": trial["error"]}
    if trial["error"]:
        return row
    scored = trial["methods" if trial["kind"] == "unlearning" else "attacks"]
    return row | headline(trial, method) | {f"auc_{name}": one["auc"] for name, one in scored.items()}


def _setting(setting: Results) -> Fields:
    row = _parameters(setting["parameters"]) | {key: setting[key] for key in ("repetitions", "strongest")}
    for key in "auc", "return", "loss":
        row |= _ranged(key, setting[key]["mean"], setting[key]["interval"])
    return row


def _difference(row: Results) -> Fields:
    head = {key: row[key] for key in ("run", "measure", "baseline", "value")}
    return head | _ranged("difference", row["difference"], row["interval"]) | {"paired": row["paired"]}
