"""Open a CSV or Parquet file, and save a part of it that holds exactly what the file did."""

import csv
import gzip
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet
from pyarrow import csv as arrow_csv

from vestige.records.lists import SEPARATORS
from vestige.records.logs.columns import usual_role
from vestige.records.logs.dataset import check_size
from vestige_analysis.errors import UserError

MAX_CSV_BYTES, TITLE_LINES = 2_000_000_000, 20


@dataclass(frozen=True, eq=False)
class Table:
    format: str
    cells: pa.Table  # less the empty rows
    place: Callable[[int], str]  # where a row of `cells` stands in the file
    save: Callable[[np.ndarray, Path], None]  # writes the file without the rows that are marked


def open_parquet(paths: Sequence[Path]) -> Table:
    """Never through pandas, which turns whole numbers beside a null into floats."""
    check_size(sum(about.num_rows * about.num_columns for about in map(parquet.read_metadata, paths)))
    table = pa.concat_tables(map(parquet.read_table, paths))
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):  # pandas stores a range as its ends
        if isinstance(index, dict) and index["name"] and index["name"] not in table.column_names:
            table = table.append_column(index["name"], pa.array(range(index["start"], index["stop"], index["step"])))

    def save(removed: np.ndarray, place: Path) -> None:
        parquet.write_table(pa.table([*map(_used_only, table.filter(~removed).columns)], schema=table.schema), place)

    names = ["" if name.startswith("__index_level_") else name.strip() for name in table.column_names]
    return Table("parquet", table.rename_columns(names), lambda row: f"row {row + 1}", save)


def _used_only(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column of categories would keep every name that it ever had."""
    if not pa.types.is_dictionary(kind := column.type):
        return column
    whole = column.combine_chunks()
    used = whole.indices.unique().drop_null().sort()
    indices = compute.index_in(whole.indices, used).cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(indices, whole.dictionary.take(used), ordered=kind.ordered)


def open_csv(path: Path) -> Table:
    """Every cell stays text."""
    opened: Any = partial(gzip.open if path.suffix.lower() == ".gz" else open, path)
    with opened("rb") as file:
        file.seek(MAX_CSV_BYTES)
        if file.read(1):
            raise UserError(f"it is over {MAX_CSV_BYTES:,} bytes, the limit for CSV: save it as Parquet")
    with opened("rt", encoding="utf-8-sig") as file:
        titles, header, dialect = _header(list(islice(file, TITLE_LINES)))
    cells = _cells(opened, titles + 1, len(header), dialect).rename_columns([name.strip() for name in header])
    rows, count = np.arange(len(cells)), len(cells)
    if _blank(cells.column(0)).any():
        rows = np.flatnonzero(~reduce(np.logical_and, map(_blank, cells.columns)))
        cells = cells.take(rows) if len(rows) < count else cells

    def line(row: int) -> str:
        breaks = (compute.sum(compute.count_substring(column[:row], "\n")).as_py() or 0 for column in cells.columns)
        return f"line {titles + 2 + rows[row] + sum(breaks)}"

    def save(removed: np.ndarray, place: Path) -> None:
        """The kept lines are copied, so that quotes, spaces and line ends stay as they were."""
        csv.field_size_limit(MAX_CSV_BYTES)
        with opened("rt", encoding="utf-8", newline="") as file, place.open("w", encoding="utf-8", newline="") as out:
            out.writelines(islice(file, titles + 1))
            (lines, parsed), gone, copied = itertools.tee(file), set(rows[removed].tolist()), 0
            for row, _ in zip(range(count), reader := csv.reader(parsed, **dialect), strict=True):
                own, copied = list(islice(lines, reader.line_num - copied)), reader.line_num
                out.writelines(() if row in gone else own)

    return Table("csv", cells, line, save)


def _header(lines: list[str]) -> tuple[int, list[str], dict[str, Any]]:
    """Below any titles: the first line that has the usual names, or else the first that is about as wide as any."""
    dialects: list[Any] = [{"delimiter": max(SEPARATORS, key=line.count), "skipinitialspace": True} for line in lines]
    rows = [next(csv.reader([line], **dialect), []) for line, dialect in zip(lines, dialects, strict=True)]
    widths, roles = [sum(map(bool, row)) for row in rows], [{*map(usual_role, row)} for row in rows]
    usual = [n for n, own in enumerate(roles) if {"episode", "observation"} <= own or {"action", "reward"} <= own]
    for number in usual + [n for n, width in enumerate(widths) if width >= max(3, max(widths) - 1)]:
        return number, rows[number], dialects[number]
    raise UserError("it has no header that names at least three columns: the episode, an observation and an action")


def _cells(opened: Any, skipped: int, width: int, dialect: dict[str, Any]) -> pa.Table:
    """Arrow's reader is the fast one. Only Python's takes rows that stop short, and a space before a quote."""
    names = [*map(str, range(width))]
    reading = arrow_csv.ReadOptions(column_names=names, skip_rows=skipped)
    parsing = arrow_csv.ParseOptions(delimiter=dialect["delimiter"], newlines_in_values=True, ignore_empty_lines=False)
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with opened("rb") as file:
            cells = arrow_csv.read_csv(file, reading, parsing, as_text)
        if not any(compute.any(compute.starts_with(column, " ")).as_py() for column in cells.columns):
            return cells
    except pa.ArrowInvalid:
        pass
    with opened("rt", encoding="utf-8-sig") as file:
        csv.field_size_limit(MAX_CSV_BYTES)
        list(islice(file, skipped))
        reader, parts = csv.reader(file, **dialect), []

        def padded(row: list[str]) -> list[str]:
            if len(row) > width:
                raise UserError(
                    f"line {skipped + reader.line_num} has more cells than the header. Put quotes around a cell "
                    "that contains the separator"
                )
            return row + [""] * (width - len(row))

        while rows := [*map(padded, islice(reader, 10_000))]:
            parts.append(pa.record_batch([*map(pa.array, zip(*rows, strict=True))], names))
    return pa.Table.from_batches(parts, pa.schema(dict.fromkeys(names, pa.string())))


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    return compute.equal(compute.utf8_trim_whitespace(column), "").to_numpy()
