"""Figures as they stand in a table. A table is its header, and then its rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from replication.runs import Results, results

Table = Iterator[Sequence[str]]
Tables = dict[str, Callable[[], Table]]
NOT_RUN = "not run"


def markdown(table: Table) -> str:
    header, *rows = table
    lines = ["| " + " | ".join([*row, *[""] * (len(header) - len(row))]) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def across(names: Iterable[str], cell: Callable[..., str], *arguments: object) -> list[str]:
    """One cell for each run."""
    return [cell(run, *arguments) if (run := results(name)) else NOT_RUN for name in names]


def along(name: str, cells: Callable[..., list[str]], *arguments: object) -> list[str]:
    """Several cells of one run."""
    return cells(run, *arguments) if (run := results(name)) else [NOT_RUN]


def ranged(value: float, interval: Sequence[float] | None, scale: int = 1, digits: int = 2) -> str:
    figure, *ends = (f"{scale * one:z,.{digits}f}".replace("-", "−") for one in (value, *(interval or ())))
    return f"{figure} ({(' to ' if '−' in ends[0] else '–').join(ends)})" if ends else figure


def percent(value: float, interval: Sequence[float] | None) -> str:
    return ranged(value, interval, scale=100, digits=0)


def auc(row: Results) -> str:
    return ranged(row["auc"], row["auc_interval"])


def beside(published: float | None, ours: str) -> str:
    return ours if published is None else f"*{published}* · {ours}"
