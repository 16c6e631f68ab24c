"""The rows of the leaderboard that ships with Vestige, and their tables."""

from replication.cells import Table, Tables, auc
from replication.runs import COMMANDS, DOCS, Results, results
from vestige_analysis.verdicts.matrix import defence_row, method_rows

FILE = DOCS.parent / "tune_configs" / "leaderboard.json"
ATTACKS = ("white-box", "calibrated", "critic-lr", "calibrated-behaviour")


def rows() -> dict[str, list[Results]]:
    runs = [run for name in COMMANDS if name.startswith("leaderboard-") and (run := results(name))]
    defended = [run for run in runs if run["kind"] == "study"]
    return {
        "defences": [defence_row(defended[0]["twin"], "none"), *map(defence_row, defended)],
        "methods": [row for run in runs if run["kind"] == "unlearning" for row in method_rows(run)],
    }


def _sorted(kind: str) -> list[tuple[Results, Results]]:
    """Each row with its strongest attack, the lowest AUC first."""
    return sorted(((row, row["cells"][row["strongest"]]) for row in rows()[kind]), key=lambda pair: pair[1]["auc"])


def defence_board() -> Table:
    yield ["defence", "return", "top AUC", "TPR at 1% FPR", *(f"`{name}`" for name in ATTACKS), "verdict"]
    for row, top in _sorted("defences"):
        each = (f"{row['cells'][name]['auc']:.2f}" if name in row["cells"] else "" for name in ATTACKS)
        returns, found = "{return:.2f}, {unseen_return:.2f}".format(**row), f"{top['tpr_at_1_percent']['tpr']:.0%}"
        yield [f"`{row['name']}`", returns, auc(top), found, *each, f"`{row['verdict']}`"]


def method_board() -> Table:
    yield ["method", "return", "time", "top AUC", "by", "verdict"]
    for row, top in _sorted("methods"):
        cost = f"{row['return']:.0f}", f"{row['time_share']:.0%}"
        yield [f"`{row['name']}`", *cost, auc(top), f"`{row['strongest']}`", f"`{row['verdict']}`"]


TABLES: Tables = {table.__name__: table for table in (defence_board, method_board)}
