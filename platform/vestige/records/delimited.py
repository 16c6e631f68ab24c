"""The one reader of delimited text, for lists and for tables. Quotes are read as Excel writes them."""

import csv
from collections.abc import Iterable
from typing import Any

from clevercsv import Detector

from vestige_analysis.errors import UserError

SEPARATORS = "\t;,|"
SAMPLE_LINES, SAMPLE_LETTERS = 30, 100_000
csv.field_size_limit(2**31 - 1)  # a cell may hold a picture as a list


def separator_in(lines: list[str]) -> str:
    if "\0" in (sample := "\n".join(lines[:SAMPLE_LINES])[:SAMPLE_LETTERS]):
        raise UserError("it is not UTF-8 text: save it as CSV UTF-8")
    dialect = Detector().detect(sample, delimiters=SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def read_rows(lines: Iterable[str], separator: str) -> Any:
    """An iterator over rows of cells, whose `line_num` counts the lines that it has read."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
