"""Where a table still holds a removed owner's name, in columns that no agent reads."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from pyarrow import compute

from vestige.records.names import plain_name

Mentions = dict[str, dict[str, int]]  # by name and column, the number of cells


def mentions(columns: pa.Table, rows: np.ndarray, names: Collection[str]) -> Mentions:
    """A cell counts if it holds the name as a word. A name that is a number must be all that the cell holds."""
    patterns = {name: _pattern(plain_name(name)) for name in names}
    found: Mentions = {}
    for title, column in zip(columns.column_names, columns.columns, strict=True) if names else ():
        if (texts := _texts(column.filter(rows))) is None:
            continue
        holding = texts.filter(compute.match_substring_regex(texts, "|".join(patterns.values())))
        for name, pattern in patterns.items():
            if count := compute.sum(compute.match_substring_regex(holding, pattern)).as_py():
                found.setdefault(name, {})[title] = count
    return found


def _pattern(name: str) -> str:
    letters = "".join(r"\s+" if letter == " " else re.escape(letter) for letter in name)
    return rf"^\s*{letters}(?:\.0+)?\s*$" if name.isdigit() else rf"(?:^|[^\pL\pN]){letters}(?:[^\pL\pN]|$)"


def _texts(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None for cells that are no text and have no text form, such as pictures."""
    while pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        cells = compute.list_flatten(cells)
    try:
        return compute.utf8_lower(compute.utf8_normalize(cells.cast(pa.string()), "NFKC"))
    except pa.ArrowException:
        return None
