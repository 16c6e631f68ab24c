"""Lists of seeds, files or episodes, as people type them or save them from a spreadsheet."""

import csv
import os
import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from vestige_analysis.errors import UserError

MAX_BYTES, MAX_ITEMS = 50_000_000, 1_000_000
OWNER_COLUMNS = ("owner", "owners", "owner_id", "customer", "customer_id", "user", "user_id")
FILTER_COLUMNS = ("member", "split", "is_member")
SEPARATORS = "\t;,|"
NUMBERS = re.compile(r"(\d{1,39})(?:\.0+)?(?:[-–](\d{1,39}))?")
EXPECTED = {
    "seed": "a seed, which is a whole number such as 17 or a range such as 40-45",
    "file": "the path of a file, either from the list's folder or from the current one",
    "owner": "the name of an owner in the dataset",
    "episode": "the id of an episode in the dataset",
}
COMMENT = re.compile(r"#(?!\d|N/A|[A-Z/0]+[!?])")  # #17 may be an item, and #REF! is a spreadsheet's error


Lines = list[tuple[int, str]]  # each with its number
IsItem = Callable[[str], object]


class Row(NamedTuple):
    item: str
    owner: str | None = None


def column_name(cell: str) -> str:
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def same_name(name: str) -> str:
    """An owner is the same in any letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold()).split())


def plain_name(name: str) -> str:
    """By which episodes are grouped. 7.0 is how a spreadsheet may save 7."""
    return re.sub(r"^(\d+)\.0+$", r"\1", same_name(name))


def loose_name(name: str) -> str:
    """Equal for names that may or may not be one person's: leading zeros, accents and punctuation are dropped."""
    letters = unicodedata.normalize("NFKD", re.sub(r"(?<!\d)0+(?=\d)", "", plain_name(name)))
    return "".join(filter(str.isalnum, letters)) or name


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (a long line of a list would make pathlib raise)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, too large for a list")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None


def parse(
    text: str, origin: str, noun: str, columns: Collection[str], is_item: IsItem, wordy: bool = False
) -> list[Row]:
    """A table under a header that names one of `columns`; or else items, or an item and its owner, on each line.

    If items can be `wordy`, a title without a header may be a mistyped one, and is refused.
    """
    numbered = enumerate((line.strip(" ") for line in text.splitlines()), 1)
    lines = [(number, line) for number, line in numbered if line.strip(SEPARATORS + ' "') and not COMMENT.match(line)]
    try:
        rows = _table(lines, columns, is_item)
        rows = _bare(lines, is_item, wordy) if rows is None else rows
    except csv.Error as error:
        raise UserError(f"{origin} cannot be read as a list with one item on each line: {error}") from None
    except UserError as error:
        raise UserError(f"{origin}, {error}".replace("EXPECTED", EXPECTED[noun]).replace("ITEM", noun)) from None
    if not rows:
        raise UserError(f"{origin} names no {noun}. List at least one")
    return rows


def numbers(item: str) -> range:
    """`17`, or `40-45` with both ends."""
    found = NUMBERS.fullmatch(item)
    assert found
    first, last = int(found[1]), int(found[2] or found[1])
    if not 0 <= last - first < MAX_ITEMS:
        raise UserError(f"the range {item} must run upwards, over at most {MAX_ITEMS:,} numbers")
    return range(first, last + 1)


def cells_of(line: str, separator: str | None = None) -> list[str]:
    separator = separator or next((one for one in SEPARATORS if one in line), ",")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _unknown(number: int, cell: str) -> str:
    return f"line {number}: {cell[:80]!r} is not EXPECTED. Correct it, or start the line with '# ' if it is a comment"


def _table(lines: Lines, columns: Collection[str], is_item: IsItem) -> list[Row] | None:
    for place, (number, header) in enumerate(lines[:10]):
        names = [column_name(cell) for cell in cells_of(header)]
        if any(map(is_item, cells_of(header))):
            return None
        if not (found := [names.index(name) for name in columns if name in names]):
            continue
        if mixed := [name for name in names if name in FILTER_COLUMNS]:
            raise UserError(
                f"line {number}: the column {mixed[0]} may mark rows to leave out: keep the others, and drop it"
            )
        separator = next((one for one in SEPARATORS if one in header), "\n")
        owner, rows = next((names.index(name) for name in OWNER_COLUMNS if name in names), None), []
        for number, line in lines[place + 1 :]:
            cells = (
                [line.strip(SEPARATORS + '"')] if separator == "\n" else cells_of(line, separator) + [""] * len(names)
            )
            if not is_item(cells[found[0]]):
                raise UserError(_unknown(number, cells[found[0]]))
            if owner is not None and not cells[owner]:
                raise UserError(
                    f"line {number}: the owner is missing. In a list with an owner column, every line needs one"
                )
            rows.append(Row(cells[found[0]], None if owner is None else cells[owner]))
        return rows
    return None


def _bare(lines: Lines, is_item: IsItem, wordy: bool) -> list[Row]:
    rows: list[Row] = []
    widths = []
    for number, line in lines:
        cells = [line] if is_item(line) else [cell for cell in cells_of(line.strip("[]")) if cell]
        if not cells or all(map(is_item, cells)):
            rows += map(Row, cells)
        elif all(map(is_item, words := [word for cell in cells for word in re.sub(r" *- *", "-", cell).split()])):
            rows += map(Row, cells := words)
        elif len(cells) == 2 and is_item(cells[0]) and len(lines) > 1:
            rows.append(Row(*cells))
        elif rows or wordy or column_name(line) in OWNER_COLUMNS or not _is_title(line):
            raise UserError(_unknown(number, next(cell for cell in cells if not is_item(cell))))
        else:
            continue
        widths.append(len(cells))
    owned = sum(row.owner is not None for row in rows)
    indexed = len(lines) > 1 and lines[0][1][0] in SEPARATORS  # as pandas heads a column of row numbers
    if 0 < owned < len(rows) or indexed or (not owned and len(widths) > 1 and set(widths) == {2}):
        raise UserError("it is unclear which columns hold ITEMs: add a header, or put one ITEM on each line")
    return rows


def _is_title(line: str) -> bool:
    """Words. One word alone, or a name with a suffix, may be a mistyped item."""
    return bool(re.match(r"\W*[^\W\d]{2,}(:| +\S)", line)) and not re.search(r"\.[a-zA-Z]\w{0,4}([,;\t]|$)", line)
