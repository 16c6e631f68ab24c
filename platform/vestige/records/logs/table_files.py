"""Open a CSV or Parquet file, and save a part of it that holds exactly what the file did."""

import csv
import itertools
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from vestige.records.lists import SEPARATORS
from vestige.records.logs.dataset import check_size
from vestige_analysis.errors import UserError

MAX_CSV_BYTES, TITLE_LINES = 2_000_000_000, 20
Save = Callable[[np.ndarray, Path], None]  # writes the file without the rows of these numbers


def open_parquet(path: Path) -> tuple[pd.DataFrame, Save]:
    about = parquet.read_metadata(path)
    check_size(about.num_rows * about.num_columns)
    frame = parquet.read_table(path).to_pandas()
    index = [name for name in frame.index.names if name and name not in frame]
    frame = (frame.reset_index(index) if index else frame).reset_index(drop=True)

    def save(removed: np.ndarray, place: Path) -> None:
        """Never through pandas, which turns whole numbers beside a null into floats."""
        table = parquet.read_table(path)
        for name in set(index) - set(table.column_names):  # pandas stores a range as its two ends
            table = table.append_column(name, pa.array(frame[name]))
        table = table.filter(~np.isin(np.arange(len(frame)), removed))
        parquet.write_table(pa.table([*map(_used_only, table.columns)], schema=table.schema), place)

    return frame, save


def _used_only(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column of categories would keep every name that it ever had."""
    if not pa.types.is_dictionary(kind := column.type):
        return column
    whole = column.combine_chunks()
    used = whole.indices.unique().drop_null().sort()
    indices = compute.index_in(whole.indices, used).cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(indices, whole.dictionary.take(used), ordered=kind.ordered)


def open_csv(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[pd.DataFrame, Save]:
    """Every cell stays text."""
    if path.stat().st_size > MAX_CSV_BYTES:
        raise UserError(f"it is over {MAX_CSV_BYTES:,} bytes, the limit for CSV: save it as Parquet")
    with path.open(encoding="utf-8-sig") as file:
        for titles, line in enumerate(islice(file, TITLE_LINES)):  # noqa: B007 (it is used after the loop)
            dialect: dict[str, Any] = {"delimiter": max(SEPARATORS, key=line.count), "skipinitialspace": True}
            if is_header(header := next(csv.reader([line], **dialect), [])):
                break
        else:
            raise UserError("it has no header with the columns episode, obs_0..., action_0..., reward and terminal")
        text: dict[str, Any] = {"dtype": str, "keep_default_na": False, "skip_blank_lines": False}
        frame = pd.read_csv(file, names=range(len(header)), **text, **dialect).fillna("").set_axis(header, axis=1)
    if not isinstance(frame.index, pd.RangeIndex):
        raise UserError("its rows have more cells than its header")

    def save(removed: np.ndarray, place: Path) -> None:
        """The kept lines are copied, so that quotes, spaces and line ends stay as they were."""
        csv.field_size_limit(MAX_CSV_BYTES)
        with path.open(encoding="utf-8", newline="") as file, place.open("w", encoding="utf-8", newline="") as out:
            out.writelines(islice(file, titles + 1))
            (lines, parsed), gone, copied = itertools.tee(file), set(removed.tolist()), 0
            for row, _ in zip(range(len(frame)), rows := csv.reader(parsed, **dialect), strict=True):
                own, copied = list(islice(lines, rows.line_num - copied)), rows.line_num
                out.writelines(() if row in gone else own)

    return frame[np.any([cells.str.strip() != "" for _, cells in frame.items()], 0)], save
