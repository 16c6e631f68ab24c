"""Open a CSV or Parquet file, and save a part of it that holds exactly what the file did."""

import gzip
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from vestige.records.delimited import read_rows, separator_in
from vestige.records.logs.columns import usual_role
from vestige.records.logs.dataset import check_size
from vestige_analysis.errors import UserError

MAX_CSV_BYTES, TITLE_LINES, ROWS_AT_ONCE = 2_000_000_000, 20, 500
PARQUET = (".parquet", ".pq")
NO_PART = re.compile(r"[_.]|private$")  # as in Spark and Arrow; and a deletion's folder holds retained data
SPLIT = re.compile(r"(?<![a-z])(train|test|val|valid|validation|held.?out)(?![a-z])")


@dataclass(frozen=True, eq=False)
class Table:
    format: str
    cells: pa.Table  # less the empty rows
    place: Callable[[int], str]  # where a row of `cells` stands in the file
    save: Callable[[np.ndarray, Path], None]  # writes the file without the rows that are marked
    first_rows: Sequence[int] = (0,)  # of each file, if it has several


def parquet_parts(folder: Path) -> list[Path]:
    """With part-2 before part-10."""
    files = [file for file in folder.rglob("*") if file.suffix.lower() in PARQUET and file.is_file()]
    parts = [file for file in files if not any(map(NO_PART.match, file.relative_to(folder).parts))]
    if len(splits := {word for file in parts for word in SPLIT.findall(str(file.relative_to(folder)).lower())}) > 1:
        raise UserError(f"it holds the splits {' and '.join(sorted(splits))}: name a folder or a file with only one")
    return sorted(parts, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def open_parquet(paths: Sequence[Path], folder: Path) -> Table:
    """Never through pandas, which turns whole numbers beside a null into floats."""
    check_size(sum(about.num_rows * about.num_columns for about in map(parquet.read_metadata, paths)))
    parts = [_part(path, folder) for path in paths]
    table, first_rows = (
        pa.concat_tables(parts, promote_options="default"),
        [*accumulate(map(len, parts[:-1]), initial=0)],
    )
    return _of_arrow(table, first_rows)


def open_frame(frame: Any) -> Table:
    try:
        return _of_arrow(pa.Table.from_pandas(frame.rename(columns=str)), [0])
    except (ValueError, pa.ArrowException) as error:
        raise UserError(f"a column cannot be read: {error}") from None


def _of_arrow(table: pa.Table, first_rows: list[int]) -> Table:
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):  # pandas stores a range as its ends
        if isinstance(index, dict) and index["name"] and index["name"] not in table.column_names:
            table = table.append_column(index["name"], pa.array(range(index["start"], index["stop"], index["step"])))

    def save(removed: np.ndarray, place: Path) -> None:
        parquet.write_table(pa.table([*map(_used_only, table.filter(~removed).columns)], schema=table.schema), place)

    names = ["" if name.startswith("__index_level_") else name.strip() for name in table.column_names]
    return Table("parquet", table.rename_columns(names), lambda row: f"row {row + 1}", save, first_rows)


def _part(path: Path, folder: Path) -> pa.Table:
    """A folder such as owner=007 stands for a column, which is kept as text."""
    with parquet.ParquetFile(path) as file:
        table = file.read()
    for name, equals, value in (part.partition("=") for part in path.relative_to(folder).parts[:-1]):
        if equals and name not in table.column_names:
            text = "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            table = table.append_column(name, pa.repeat(text, len(table)))
    return table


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
        first = [line.rstrip("\n") for line in islice(file, TITLE_LINES)]
        separator = separator_in(first)
        titles, header = _header([next(read_rows([line], separator)) for line in first])
        file.seek(0)
        cells = _cells(islice(file, titles + 1, None), separator, header, titles + 1)
    rows, count = np.arange(len(cells)), len(cells)
    if _blank(cells.column(0)).any():
        rows = np.flatnonzero(~reduce(np.logical_and, map(_blank, cells.columns)))
        cells = cells.take(rows) if len(rows) < count else cells

    def line(row: int) -> str:
        breaks = (compute.sum(compute.count_substring(column[:row], "\n")).as_py() or 0 for column in cells.columns)
        return f"line {titles + 2 + rows[row] + sum(breaks)}"

    def save(removed: np.ndarray, place: Path) -> None:
        """The kept lines are copied, so that quotes, spaces and line ends stay as they were."""
        with opened("rt", encoding="utf-8", newline="") as file, place.open("w", encoding="utf-8", newline="") as out:
            out.writelines(islice(file, titles + 1))
            (lines, parsed), gone, copied = itertools.tee(file), set(rows[removed].tolist()), 0
            for row, _ in zip(range(count), reader := read_rows(parsed, separator), strict=True):
                own, copied = list(islice(lines, reader.line_num - copied)), reader.line_num
                out.writelines(() if row in gone else own)

    return Table("csv", cells, line, save)


def _header(rows: list[list[str]]) -> tuple[int, list[str]]:
    """Below any titles: the first line that has the usual names, or else the first that is about as wide as any."""
    widths, roles = [sum(map(bool, row)) for row in rows], [{*map(usual_role, row)} for row in rows]
    usual = [n for n, own in enumerate(roles) if {"episode", "observation"} <= own or {"action", "reward"} <= own]
    for number in usual + [n for n, width in enumerate(widths) if width >= max(3, max(widths) - 1)]:
        return number, [name.strip() for name in rows[number]]
    raise UserError("it has no header that names at least three columns: the episode, an observation and an action")


def _cells(lines: Iterable[str], separator: str, header: list[str], skipped: int) -> pa.Table:
    reader, parts, width = read_rows(lines, separator), [], len(header)

    def padded(row: list[str]) -> list[str]:
        if len(row) > width:
            raise UserError(
                f"line {skipped + reader.line_num} has more cells than the header. Put quotes around a cell that "
                "contains the separator"
            )
        return row + [""] * (width - len(row))

    while rows := [row if len(row) == width else padded(row) for row in islice(reader, ROWS_AT_ONCE)]:
        parts.append(pa.array(rows, pa.list_(pa.string(), width)))
    table = pa.chunked_array(parts, pa.list_(pa.string(), width))
    return pa.table([compute.list_element(table, place) for place in range(width)], header).combine_chunks()


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    return compute.equal(compute.utf8_trim_whitespace(column), "").to_numpy()
