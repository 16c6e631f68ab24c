"""CSV and Parquet, with a row for each step."""

import csv
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import ArrowException, parquet

from vestige.lists import OWNER_COLUMNS, SEPARATORS, column_name, plain_name
from vestige.offline.datasets.dataset import Dataset, check_size
from vestige.offline.trajectories import checked
from vestige_analysis.errors import UserError

MAX_CSV_BYTES, TITLE_LINES = 2_000_000_000, 20
SEEN = r"(?:obs|observations?|states?)(?:_?(\d+)|_\w+)?"
ROLES = {
    "episode": r"(?:episode|ep|trajectory|traj)(?:_?(?:id|index|idx|number|no))?",
    "owner": "|".join(name.replace("_", "_?") for name in OWNER_COLUMNS),
    "step": r"t|(?:time_?)?step(?:_?(?:id|index|idx))?",
    "reward": r"rewards?",
    "terminal": r"(?:is_)?(?:terminals?|terminated|terminations?)",
    "done": r"dones?",
    "timeout": r"truncated|truncations?|time_?outs?",
    "next observation": f"next_?{SEEN}",
    "observation": SEEN,
    "action": r"(?:act|actions?)(?:_?(\d+)|_\w+)?",
}
MANY = ("observation", "next observation", "action")
FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "0"}
Save = Callable[[pd.DataFrame, Path], None]


def read(path: Path) -> Dataset:
    try:
        table, save, kind = _parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _csv(path)
    except UnicodeError:
        raise UserError("it is not UTF-8 text: save it as CSV UTF-8") from None
    except (OSError, ValueError, csv.Error, ArrowException) as error:
        raise UserError(f"cannot be read as a table: {' '.join(str(error).split())}") from None
    columns, notes = _columns(list(table.columns))
    if kind == "csv":  # its cells are all text, and some rows may be empty
        table = table[np.any([cells.str.strip() != "" for _, cells in table.items()], 0)]
    episode, ids = pd.factorize(_names(table, columns["episode"][0]))
    steps = _numbers(table, columns["step"]).ravel() if columns["step"] else np.arange(len(table))
    order = np.lexsort((steps, episode))
    values = {
        role: _numbers(table, names) for role, names in columns.items() if names and role not in ("episode", "owner")
    }
    if "terminal" not in values:
        none = np.zeros((len(table), 1))
        values["terminal"] = (values.get("done", none) != 0) & (values.get("timeout", none) == 0)
        notes += ["No column marks terminal steps, so every episode counts as cut off."] * ("done" not in values)
    owner = _names(table, columns["owner"][0]) if columns["owner"] else None
    trajectories, owners = [], []
    for name, rows in zip(ids, np.split(order, np.flatnonzero(np.diff(episode[order])) + 1), strict=False):
        if owner is not None and len({*map(plain_name, set(owner[rows]))}) > 1:
            raise UserError(f"episode {name} has several owners: each episode needs an id of its own")
        if not (np.diff(steps[rows]) > 0).all():
            raise UserError(f"episode {name} has a step twice, or a step without a number")
        seen = values["observation"][rows]
        if np.isnan(values["action"][rows[-1]]).all():  # a last row that holds only the final observation
            ends, rows = values["terminal"][rows[-2:]], rows[:-1]
        else:
            ends = values["terminal"][rows[-1:]]
            seen = np.vstack([seen, values["next observation"][rows[-1:]]]) if "next observation" in values else seen
        if values["terminal"][rows[:-1]].any():
            raise UserError(
                f"episode {name} goes on after a terminal step: its id is used twice, or its rows are out of order"
            )
        trajectories.append(checked(name, seen, values["action"][rows], values["reward"][rows], ends.any()))
        owners += [] if owner is None else [owner[rows[0]]]

    def write_part(place: Path, chosen: list[bool]) -> None:
        save(table[np.array(chosen)[episode]], place)

    return Dataset(kind, trajectories, notes, own_ids=list(ids), owners=owners or None, write_part=write_part)


def _parquet(path: Path) -> tuple[pd.DataFrame, Save, str]:
    about = parquet.read_metadata(path)
    check_size(about.num_rows * about.num_columns)
    table = pd.read_parquet(path)
    table = table.reset_index(drop=not any(table.index.names))

    def save(part: pd.DataFrame, place: Path) -> None:
        # A column of categories would keep every name that it ever had.
        kept = {name: part[name].cat.remove_unused_categories() for name in part.select_dtypes("category")}
        part.assign(**kept).to_parquet(place, index=False)

    return table, save, "parquet"


def _csv(path: Path) -> tuple[pd.DataFrame, Save, str]:
    """Every cell stays text, so that the retained rows are saved as they came."""
    if path.stat().st_size > MAX_CSV_BYTES:
        raise UserError(f"it is over {MAX_CSV_BYTES:,} bytes, the limit for CSV: save it as Parquet")
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, TITLE_LINES))
    for number, line in enumerate(lines):
        separator = max(SEPARATORS, key=line.count)
        header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if {"episode", "observation"} <= {*map(_role, header)} or {"action", "reward"} <= {*map(_role, header)}:
            table = pd.read_csv(
                path,
                sep=separator,
                skiprows=number,
                header=None,
                dtype=str,
                keep_default_na=False,
                encoding="utf-8-sig",
                skipinitialspace=True,
            )
            table.columns = table.iloc[0].tolist()
            return (
                table[1:].fillna(""),
                lambda part, place, sep=separator: part.to_csv(place, sep=sep, index=False),
                "csv",
            )
    raise UserError("it has no header with the columns episode, obs_0, obs_1..., action_0..., reward and terminal")


def _role(header: str) -> str | None:
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, column_name(str(header)))), None)


def _columns(headers: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    columns = {role: [header for header in headers if _role(header) == role] for role in ROLES}
    for role, names in columns.items():
        if not names and role in ("episode", "observation", "action", "reward"):
            raise UserError(f"it has no {role} column, among {', '.join(map(str, headers[:30]))}")
        if len(names) > (len({column_name(name) for name in names}) if role in MANY else 1):
            raise UserError(f"the columns {', '.join(names)} cannot all be the {role}: rename those that are not")
        places = {name: re.search(r"^(?:next_?)?[a-z]+_?(\d+)$", column_name(name)) for name in names}
        if all(places.values()):  # obs_10 comes after obs_2, however the export sorted them
            names.sort(key={name: int(found[1]) for name, found in places.items() if found}.__getitem__)
    if len(columns["next observation"]) not in (0, len(columns["observation"])):
        raise UserError("it has other columns for the next observation than for the observation")
    unread = [str(header) for header in headers if str(header).strip() and not _role(header)]
    return columns, [f"Columns that are not read: {', '.join(unread)}."] * bool(unread)


def _names(table: pd.DataFrame, column: str) -> np.ndarray:
    names = table[column].astype(str).str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if (missing := table[column].isna() | (names == "")).any():
        raise UserError(f"{column} is empty in row {missing.argmax() + 1} of the data")
    return names.to_numpy(object)


def _numbers(table: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """A cell may hold a number, a list of them, or nothing, which becomes NaN."""
    parts = []
    for column in columns:
        cells, flag = table[column], _role(column) in ("terminal", "done", "timeout")
        try:
            if len(cells) and isinstance(cells.iloc[0], str):
                cells = cells.str.strip().str.lower()
                if re.match(r"\[|\(.*,[ )]", cells.iloc[0]):  # (0.5) is no list, and may be an accountant's −0.5
                    cells = cells.str.replace(r"[\[\](),]", " ", regex=True).str.split()
                else:  # a comma in a cell can only be a decimal one
                    cells = cells.str.replace(",", ".").replace(FLAGS if flag else {"": "nan"})
            if len(cells) and isinstance(cells.iloc[0], list | np.ndarray):
                blank = [np.nan] * len(cells.iloc[0])
                part = np.array([blank if cell is None or not len(cell) else cell for cell in cells], float)
            else:
                part = cells.astype(float).to_numpy()[:, None]
        except (ValueError, TypeError) as error:
            raise UserError(f"{column} should hold numbers, as many in every row: {error}") from None
        parts.append(np.nan_to_num(part) if flag else part)
    return np.hstack(parts)
