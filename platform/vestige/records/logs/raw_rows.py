"""A table's cells as pandas would read them, which is what a user's transformer was written for."""

import io
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from vestige.records.logs.table_files import Table
from vestige_analysis.errors import UserError

NUMBERS = {"b": bool, "i": np.int64, "u": np.int64, "f": float}
CATEGORY = np.dtype(object, metadata={"category": True})


def raw_rows(table: Table, names: list[str]) -> np.ndarray:
    """A record array, in which text is objects and an empty cell is NaN."""
    import pandas as pd  # it takes a second

    if nested := [name for name in names if pa.types.is_nested(table.cells[name].type)]:
        raise UserError(f"the column {nested[0]} holds lists, and --preprocess takes one number or text in each cell")
    frame = table.cells.select(names).to_pandas()
    if table.format == "csv":
        text = frame.apply(lambda cells: cells.str.strip()).to_csv(index=False)
        frame, with_commas = (
            pd.read_csv(io.StringIO(text), decimal=mark, skip_blank_lines=False, low_memory=False) for mark in ".,"
        )
        frame = frame.assign(
            **{
                name: with_commas[name]
                for name in names
                if frame[name].dtype.kind == "O" and with_commas[name].dtype.kind == "f"
            }
        )
    return _as_records({name: _as_array(frame[name]) for name in names})


def with_text(rows: np.ndarray, names: Collection[str]) -> np.ndarray:
    """Codes such as 250 and V45 are text in one CSV, and numbers in another that happens to lack the second."""
    columns = {name: rows[name] for name in rows.dtype.names or ()}
    for name in columns.keys() & names:
        if columns[name].dtype.kind in "if":
            columns[name] = np.array([f"{cell:.15g}" if cell == cell else np.nan for cell in columns[name]], object)
    return _as_records(columns)


def _as_array(cells: Any) -> np.ndarray:
    """Of the type that pandas gave it, since a transformer may choose its columns by their types."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan) if cells.hasnans else cells.to_numpy(NUMBERS[cells.dtype.kind])
    return (
        cells.astype(object)
        .where(cells.notna(), np.nan)
        .to_numpy()
        .astype(CATEGORY if cells.dtype == "category" else object)
    )


def _as_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    return np.asarray(
        np.rec.fromarrays([*columns.values()], dtype=[(name, own.dtype) for name, own in columns.items()])
    )
