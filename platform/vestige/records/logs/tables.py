"""CSV and Parquet, with a row for each step."""

import csv
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pyarrow import ArrowException

from vestige.records.logs import cells, lerobot, rllib
from vestige.records.logs.columns import Columns, assign, header_named, without_a_role
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.mentions import Mentions, mentions
from vestige.records.logs.raw_rows import raw_rows
from vestige.records.logs.table_files import PARQUET, Table, open_csv, open_parquet
from vestige.records.names import plain_name
from vestige.records.trajectories import Trajectory
from vestige_analysis.errors import UserError

FLAGS = ("terminal", "done", "timeout", "end", "success")
RAW = ". If the agent was given a preprocessed table, name the transformer with --preprocess"
INPUTS = ("observation", "action")


def read(paths: Sequence[Path], mapping: Columns, like: Columns, folder: Path, raw: bool = False) -> Dataset:
    """`like` holds the columns of another table, whose order the same inputs then have here too.

    A `raw` table's observations may be empty or text. They stay as they are until a transformer makes numbers of them.
    """
    try:
        table = open_parquet(paths, folder) if paths[0].suffix.lower() in PARQUET else open_csv(paths[0])
    except UnicodeError:
        raise UserError("it is not UTF-8 text: save it as CSV UTF-8") from None
    except (OSError, EOFError, ValueError, csv.Error, zlib.error, ArrowException) as error:
        raise UserError(f"cannot be read as a table: {' '.join(str(error).split())}") from None
    return of_table(table, mapping, like, raw)


def of_table(table: Table, mapping: Columns, like: Columns, raw: bool = False) -> Dataset:
    headers = table.cells.column_names
    mapping = lerobot.usual_columns(table) | rllib.usual_columns(table) | mapping
    if raw and "observation" not in mapping:
        mapping |= {"observation": like.get("observation") or without_a_role(headers, mapping)}
    columns, notes = assign(headers, mapping)
    for role in [role for role in INPUTS if role in like and like[role] != columns[role]]:
        if role in mapping and len(like[role]) < len(columns[role]):
            raise UserError(f"it has more columns for the {role} than the training data: {', '.join(columns[role])}")
        if role in mapping or {*like[role]} == {*columns[role]}:
            columns, notes = assign(headers, mapping := mapping | {role: like[role]})
    if not len(table.cells):
        raise UserError("it holds no episodes")
    if raw:
        columns.pop("next observation", None)
    return _dataset(table, columns, notes, raw)


def _dataset(table: Table, columns: Columns, notes: list[str], raw: bool) -> Dataset:
    dated = "step" in columns and cells.holds_dates(table, columns["step"][0])
    others = {"episode", "owner", "group"} | ({"step"} if dated else set()) | ({"observation"} if raw else set())
    numeric = [role for role in columns if role not in others]
    cells.check_decimal_marks(table, [name for role in numeric for name in columns[role]])
    episode, ids = cells.names_in(table, columns["episode"][0])
    if "step" not in columns:
        _check_parts(table, columns["episode"][0], episode, ids)
    order = _order(table, columns, episode, dated)
    starts = np.searchsorted(episode[order], np.arange(len(ids) + 1))
    steps = _Steps(table, columns, order)
    actions, last = steps.numbers("action"), starts[1:] - 1
    # An episode's last row may hold only the final observation.
    bare = np.isnan(actions[last]).all(1) & (np.diff(starts) > 1)
    acted = np.isin(np.arange(len(order)), last[bare], invert=True)
    stops, rows = starts[1:] - bare, raw_rows(table, columns["observation"])[order] if raw else None
    observations = np.zeros((len(order), 1), np.float32) if raw else steps.numbers("observation")
    rewards = steps.numbers("reward") if "reward" in columns else np.zeros((len(order), 1), np.float32)
    following = steps.numbers("next observation") if "next observation" in columns else None
    steps.check("observation", observations, np.ones_like(acted))
    steps.check("action", actions, acted)
    steps.check("reward", rewards, acted)
    if following is not None:
        steps.check("next observation", following, np.isin(np.arange(len(order)), last[~bare]))
    if rewards.shape[1] > 1:
        raise UserError(f"the column {columns['reward'][0]} should hold one reward in each row")
    terminal = _terminal(steps, stops, last)
    trajectories = []
    for start, stop, end in zip(starts.tolist(), stops.tolist(), starts[1:].tolist(), strict=False):
        seen = observations[start:end]
        seen = seen if following is None or stop < end else np.vstack([seen, following[stop - 1]])
        ended = bool(terminal[stop - 1] or terminal[end - 1])
        own = None if rows is None else rows[start:end]
        trajectories.append(Trajectory(seen, actions[start:stop], rewards[start:stop, 0], ended, rows=own))
    if not {"terminal", "done", "end"} & columns.keys():
        notes.append("No column marks terminal steps, so every episode counts as cut off.")
    if bare.any() and not bare.all():
        place = table.place(order[last[bare][0]])
        notes.append(f"A last row without an action, as in {place}, is read as an episode's final observation.")

    def write_part(place: Path, chosen: list[bool]) -> None:
        table.save(~np.array(chosen)[episode], place)

    def mentions_in(chosen: list[bool], names: list[str]) -> Mentions:
        used = {name for names in columns.values() for name in names}
        unread = [place for place, name in enumerate(table.cells.column_names) if name and name not in used]
        return mentions(table.cells.select(unread), np.array(chosen)[episode], names)

    def first_cells(name: str) -> list[str]:
        column = table.cells[header_named(name, table.cells.column_names)].take(order[starts[:-1]])
        return ["" if cell is None else str(cell).strip() for cell in column.to_pylist()]

    owners, groups = (
        _names(table, role, columns[role][0], order, starts) if role in columns else None for role in ("owner", "group")
    )
    return Dataset(
        table.format,
        trajectories,
        notes + ["No column holds rewards."] * ("reward" not in columns),
        own_ids=ids,
        owners=owners,
        groups=groups and [*map(plain_name, groups)],
        write_part=write_part,
        suffix=f".{table.format}",
        first_cells=first_cells,
        mentions=mentions_in,
        columns=columns,
        rewarded="reward" in columns,
        one_flag="end" in columns and not {"terminal", "timeout", "success"} & columns.keys(),
    )


class _Steps:
    """The table's numbers, with the rows in the order of the episodes and their steps."""

    def __init__(self, table: Table, columns: Columns, order: np.ndarray) -> None:
        self.table, self.columns, self.order = table, columns, order
        self._names: dict[str, list[str]] = {}  # of the column that each number of a role came from

    def numbers(self, role: str) -> np.ndarray:
        try:
            with np.errstate(over="ignore"):
                parts = {
                    name: cells.numbers_in(self.table, name).astype("<f4")[self.order] for name in self.columns[role]
                }
        except UserError as error:
            raise UserError(f"{error}{RAW if role == 'observation' else ''}") from None
        self._names[role] = [name for name, part in parts.items() for _ in part.T]
        return np.hstack([*parts.values()])

    def check(self, role: str, values: np.ndarray, needed: np.ndarray) -> None:
        if len(wrong := np.flatnonzero(~np.isfinite(values).all(1) & needed)):
            step = wrong[self.order[wrong].argmin()]
            name = self._names[role][np.isfinite(values[step]).argmin()]
            cells.refuse(
                self.table,
                name,
                self.order[step],
                f"but the {role} needs a finite number there{RAW if role == 'observation' else ''}",
            )


def _check_parts(table: Table, name: str, episode: np.ndarray, ids: list[str]) -> None:
    """An episode may run on into the next file. A number that comes up again later is likely another episode's."""
    if not (len(table.first_rows) > 1 and all(map(str.isdigit, ids))):
        return
    runs = np.flatnonzero(np.diff(episode, prepend=-1))
    part, first = np.searchsorted(table.first_rows, runs, "right"), np.unique(episode[runs], return_index=True)[1]
    if (again := part != part[first][episode[runs]]).any():
        problem = "as does an earlier part of the folder: give each episode an id of its own, or name a step column"
        cells.refuse(table, name, runs[again.argmax()], problem)


def _order(table: Table, columns: Columns, episode: np.ndarray, dated: bool) -> np.ndarray:
    if "step" not in columns:
        return np.argsort(episode, kind="stable")
    (name,) = columns["step"]
    steps, *others = cells.times_in(table, name) if dated else [cells.numbers_in(table, name)[:, 0]]
    if np.isnan(steps).any():
        cells.refuse(table, name, np.isnan(steps).argmax(), "but every row needs its step")
    order = np.lexsort((steps, episode))
    for other in others:
        if (moved := order != np.lexsort((other, episode))).any():
            problem = "and the order of the steps depends on whether the day comes first: write it as 2025-03-04"
            cells.refuse(table, name, order[moved.argmax()], problem)
    if (twice := (np.diff(steps[order]) == 0) & (np.diff(episode[order]) == 0)).any():
        first, second = order[twice.argmax() :][:2]
        cells.refuse(table, name, second, f"as does {table.place(first)}, so their episode has a step twice")
    return order


def _terminal(steps: _Steps, stops: np.ndarray, last: np.ndarray) -> np.ndarray:
    flags = {role: np.nan_to_num(steps.numbers(role)[:, 0]) != 0 for role in FLAGS if role in steps.columns}
    never = np.zeros(len(steps.order), bool)
    if "end" in flags and "terminal" not in flags:  # only the last row counts: PushT also marks the one before it
        return flags["end"] & flags.get("success", ~flags.get("timeout", never))
    terminal = flags.get("terminal", flags.get("done", never) & ~flags.get("timeout", never))
    for step in np.setdiff1d(np.flatnonzero(terminal), [*(stops - 1), *last])[:1]:
        (name,) = steps.columns.get("terminal") or steps.columns["done"]
        problem = "but the episode goes on after a terminal step: its id is used twice, or its rows are out of order"
        cells.refuse(steps.table, name, steps.order[step], problem)
    return terminal


def _names(table: Table, role: str, name: str, order: np.ndarray, starts: np.ndarray) -> list[str]:
    codes, spellings = cells.names_in(table, name, as_written=True)
    person = np.unique([*map(plain_name, spellings)], return_inverse=True)[1][codes[order]]
    for step in np.setdiff1d(np.flatnonzero(np.diff(person)) + 1, starts)[:1]:
        cells.refuse(table, name, order[step], f"so its episode has several {role}s: each needs an id of its own")
    return [spellings[code] for code in codes[order[starts[:-1]]]]
