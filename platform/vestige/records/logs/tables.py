"""CSV and Parquet, with a row for each step."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import ArrowException

from vestige.records.lists import OWNER_COLUMNS, column_name, plain_name
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.table_files import open_csv, open_parquet
from vestige.records.trajectories import checked
from vestige_analysis.errors import UserError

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
THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:MARK\d{3})+"


def read(path: Path) -> Dataset:
    kind = "parquet" if path.suffix.lower() in (".parquet", ".pq") else "csv"
    try:
        table, save = open_parquet(path) if kind == "parquet" else open_csv(path, _is_header)
    except UnicodeError:
        raise UserError("it is not UTF-8 text: save it as CSV UTF-8") from None
    except (OSError, ValueError, csv.Error, ArrowException) as error:
        raise UserError(f"cannot be read as a table: {' '.join(str(error).split())}") from None
    columns, notes = _columns(list(table.columns))
    numeric = {role: names for role, names in columns.items() if names and role not in ("episode", "owner")}
    _check_decimal_marks(table[[name for names in numeric.values() for name in names]])
    episode, ids = pd.factorize(_names(table, columns["episode"][0]))
    steps = _numbers(table, columns["step"]).ravel() if columns["step"] else np.arange(len(table))
    order = np.lexsort((steps, episode))
    values = {role: _numbers(table, names) for role, names in numeric.items()}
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
        save(table.index[~np.array(chosen)[episode]].to_numpy(), place)

    return Dataset(kind, trajectories, notes, own_ids=list(ids), owners=owners or None, write_part=write_part)


def _is_header(cells: list[str]) -> bool:
    roles = {*map(_role, cells)}
    return {"episode", "observation"} <= roles or {"action", "reward"} <= roles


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
    notes = [f"Columns that are not read: {', '.join(unread)}."] * bool(unread)
    for role in "observation", "action":  # such as `state` beside obs_0, which may be an address and no input
        if len({column_name(name).rstrip("0123456789") for name in columns[role]}) > 1:
            listed = ", ".join(columns[role])
            notes.append(f"These columns are all read as the {role}: {listed}. Rename any that is not.")
    return columns, notes


def _names(table: pd.DataFrame, column: str) -> np.ndarray:
    names = table[column].astype(str).str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if (missing := table[column].isna() | (names == "")).any():
        raise UserError(f"{column} is empty in row {missing.argmax() + 1} of the data")
    return names.to_numpy(object)


def _check_decimal_marks(table: pd.DataFrame) -> None:
    """1,200 may be 1200 or 1.2. It is read only if the other numbers show which mark is the decimal one."""
    texts = {name: cells for name, cells in table.items() if len(cells) and isinstance(cells.iloc[0], str)}
    texts = {name: cells for name, cells in texts.items() if not cells.iloc[0].lstrip().startswith(("[", "("))}
    if not any(cells.str.contains(",", regex=False).any() for cells in texts.values()):
        return
    cells, shown, doubtful = pd.concat(texts).dropna().str.strip(), {}, {}
    for mark in ",.":
        grouped = cells.str.fullmatch(THOUSANDS.replace("MARK", re.escape(mark)))
        shown[mark], doubtful[mark] = (cells.str.contains(mark, regex=False) & ~grouped).any(), cells[grouped]
    for (column, _), cell in doubtful["." if shown[","] and not shown["."] else ","].head(1).items():
        raise UserError(f"{column} holds {cell}, which may mean thousands or decimals: leave thousands marks out")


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
                else:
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
