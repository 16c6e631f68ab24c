"""Turn a table's columns into numbers, names and times. A cell that cannot be read is named by line and column."""

import re
import warnings
from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import compute

from vestige.records.logs.table_files import Table
from vestige_analysis.errors import UserError

NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
THOUSANDS = r"^\s*[-+]?[1-9]\d{0,2}(MARK\d{3})+\s*$"
DATE = r"\d[-/.]\d+[-/.]\d|\d:\d|[A-Za-z]{3}.*\d\d"
SWITCHES = {"1": ["true", "yes"], "0": ["false", "no"]}


def refuse(table: Table, name: str, row: int, problem: str) -> NoReturn:
    cell = table.cells[name][int(row)].as_py()
    found = "the cell is empty" if cell is None or not str(cell).strip() else f"the cell holds {str(cell)[:60]!r}"
    raise UserError(f"{table.place(int(row))}, column {name}: {found}, {problem}")


def names_in(table: Table, name: str, as_written: bool = False) -> tuple[np.ndarray, list[str]]:
    """A number for each row, and the names in the order in which they appear. 7.0 is how a spreadsheet may save 7."""
    encoded = _plain(table.cells[name]).combine_chunks().dictionary_encode()
    spellings = [str(one).strip() for one in encoded.dictionary.to_pylist()]
    spellings = spellings if as_written else [re.sub(r"^(\d+)\.0+$", r"\1", one) for one in spellings]
    known = {spelling: number for number, spelling in enumerate(dict.fromkeys(spellings))}
    codes = np.array([*map(known.get, spellings), -1])[encoded.indices.fill_null(-1).to_numpy()]
    if (missing := (codes == -1) | (codes == known.get(""))).any():
        refuse(table, name, missing.argmax(), "but every row needs a name there")
    return codes, list(known)


def numbers_in(table: Table, name: str) -> np.ndarray:
    """(rows, width). A cell may hold a number, a list of them, or nothing, which becomes NaN."""
    cells, lengths = _plain(table.cells[name]), np.ones(len(table.cells), int)
    if _is_text(cells) and _holds_lists(cells):
        bare = compute.utf8_trim_whitespace(compute.replace_substring_regex(cells, r"[\[\](),]", " "))
        cells = compute.utf8_split_whitespace(_empty_as_null(bare))
    while hasattr(cells.type, "value_type"):  # a feature of several dimensions is read row by row
        ends = np.append(0, compute.list_value_length(cells).fill_null(0).to_numpy().cumsum())
        lengths, cells = np.diff(ends[np.append(0, lengths.cumsum())]), compute.list_flatten(cells)
    width = lengths[(lengths > 0).argmax()]
    if (ragged := (lengths > 0) & (lengths != width)).any():
        refuse(table, name, ragged.argmax(), f"but the first cell has {width} numbers")
    try:
        values = cells.cast(pa.float64(), safe=False)
    except pa.ArrowNotImplementedError:
        raise UserError(f"the column {name} should hold numbers, and holds {cells.type}") from None
    except pa.ArrowInvalid:
        cells = compute.replace_substring(compute.utf8_lower(compute.utf8_trim_whitespace(cells)), ",", ".")
        for digit, words in SWITCHES.items():
            cells = compute.if_else(compute.is_in(cells, pa.array(words)), digit, cells)
        cells = _empty_as_null(cells)
        if (wrong := compute.index(compute.match_substring_regex(cells, NUMBER), False).as_py()) >= 0:
            refuse(table, name, np.flatnonzero(lengths)[wrong // width], "which is not a plain number such as 2345.67")
        values = cells.cast(pa.float64())
    found = np.full((len(lengths), max(width, 1)), np.nan)
    found[lengths > 0] = values.to_numpy().reshape(-1, found.shape[1])
    return found


def holds_dates(table: Table, name: str) -> bool:
    cells = _plain(table.cells[name])
    return bool(re.search(DATE, cells[0].as_py() or "")) if _is_text(cells) else pa.types.is_temporal(cells.type)


def times_in(table: Table, name: str) -> list[np.ndarray]:
    """Each way to read a column of dates, in nanoseconds. 03/04/2025 has two, unless another cell rules one out."""
    import pandas as pd  # it takes a second

    cells = _plain(table.cells[name]).to_pandas()
    if cells.dtype.kind in "Mm":
        readings = [cells]
    else:
        cells = cells.astype(str).str.strip()
        first, forms = str(cells[0]), ["ISO8601", "%H:%M:%S", "%H:%M"]
        if not re.match(r"\d{4}-|\d+:", first):
            with warnings.catch_warnings(action="ignore"):
                days_first = (False,) if re.match(r"\d{4}", first) else (False, True)
                forms += filter(None, (pd.tseries.api.guess_datetime_format(first, flag) for flag in days_first))
        readings = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in forms]
    if (best := max(readings, key=lambda one: one.count())).hasnans:
        refuse(table, name, best.isna().argmax(), "which is not a date like the others: write it as 2025-03-04 08:30")
    return [one.array.asi8 for one in readings if not one.hasnans]


def check_decimal_marks(table: Table, names: Iterable[str]) -> None:
    """1,200 may be 1200 or 1.2. It is read only if the other numbers show which mark is the decimal one."""
    texts = {name: cells for name in names if _is_text(cells := _plain(table.cells[name])) and not _holds_lists(cells)}
    if not any(compute.any(compute.match_substring(cells, ",")).as_py() for cells in texts.values()):
        return
    shown, doubtful = dict.fromkeys(",.", False), dict[str, tuple[str, int]]()
    for mark in ",.":
        for name, cells in texts.items():
            grouped = compute.match_substring_regex(cells, THOUSANDS.replace("MARK", re.escape(mark)))
            shown[mark] |= bool(compute.any(compute.and_not(compute.match_substring(cells, mark), grouped)).as_py())
            if (row := compute.index(grouped, True).as_py()) >= 0:
                doubtful.setdefault(mark, (name, row))
    if cell := doubtful.get("." if shown[","] and not shown["."] else ","):
        refuse(table, *cell, "which may mean thousands or decimals: leave thousands marks out")


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without categories or a library's own type for arrays, and with a null in place of NaN."""
    cells = cells.cast(cells.type.storage_type) if isinstance(cells.type, pa.BaseExtensionType) else cells
    cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    return compute.if_else(compute.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells


def _is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def _holds_lists(cells: pa.ChunkedArray) -> bool:
    """(0.5) is no list, and may be an accountant's −0.5."""
    return bool(re.match(r"\s*(\[|\(.*,[ )])", cells[0].as_py() or ""))


def _empty_as_null(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return compute.if_else(compute.equal(cells, ""), None, cells)
