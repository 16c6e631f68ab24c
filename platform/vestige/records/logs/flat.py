"""Arrays with a row for each step, under D4RL's names: in an HDF5 file, or in an .npz. Nothing is unpickled."""

import itertools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vestige.records.logs.dataset import Dataset, check_size
from vestige.records.trajectories import checked
from vestige_analysis.errors import UserError

REQUIRED = ("observations", "actions", "rewards")
OPTIONAL = ("timeouts", "episode_terminals", "next_observations")  # d3rlpy 1.x marks every end in the second
FLAGS = ("terminals", "dones", "timeouts", "episode_terminals")


@contextmanager
def opened_archive(path: Path) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()) // 4)
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"cannot be read as an .npz of plain arrays: {error}") from None


def read(format: str, fields: Any, step_limit: int | None, path: Path) -> Dataset:
    """`fields` gives the arrays by name."""
    required = *REQUIRED, "dones" if "dones" in fields and "terminals" not in fields else "terminals"
    if missing := [name for name in required if name not in fields]:
        raise UserError(
            f"the field {missing[0]} is missing. It holds {', '.join([*fields][:20]) or 'nothing'}, and a flat "
            "file needs observations, actions, rewards and terminals. docs/datasets.md lists the other formats"
        )
    columns = {name: fields[name] for name in (*required, *OPTIONAL) if name in fields}
    rows = len(np.atleast_1d(columns["actions"]))
    for name, column in columns.items():
        if column.shape[:1] != (rows,):
            raise UserError(
                f"{name} has the shape {column.shape}, but there are {rows} actions. It needs a row for each action"
            )
    observations, following = columns["observations"], columns.pop("next_observations", None)
    if following is not None and following.shape != observations.shape:
        raise UserError(f"next_observations has the shape {following.shape}, and observations {observations.shape}")
    flags = {name: _flags(name, columns[name]) for name in FLAGS if name in columns}
    ends, notes = np.any(list(flags.values()), 0), []
    if len(flags) == 1:
        notes.append(_mark_time_outs(ends, observations, following, step_limit))
    terminal = flags["terminals"] if "terminals" in flags else flags["dones"] & ~flags.get("timeouts", ~flags["dones"])
    if "episode_terminals" in flags:
        notes.append("d3rlpy 1.0 stored each reward one row late, and 1.1 did not. The rewards are read as they stand.")
    if rows and not ends[-1]:
        notes.append("The last episode is unfinished. It is kept, as one that was cut off.")
        ends[-1] = True
    trajectories = []
    for number, (start, stop) in enumerate(itertools.pairwise([0, *np.flatnonzero(ends) + 1])):
        seen = observations[start:stop]
        seen = seen if following is None else np.concatenate([seen, following[stop - 1 : stop]])
        actions, rewards = columns["actions"][start:stop], columns["rewards"][start:stop]
        trajectories.append(checked(number, seen, actions, rewards, terminal[stop - 1]))  # over a time-out

    def write_part(place: Path, chosen: list[bool]) -> None:
        (_write_npz if format == "npz" else _write_hdf5)(
            path, place, partial(_part_of, np.array(chosen), np.array([*map(len, trajectories)]))
        )

    writing: dict[str, Any] = {
        "write_part": write_part,
        "suffix": ".npz" if format == "npz" else ".h5",
        "renumbers": True,
    }
    return Dataset("d3rlpy 1.x" if "episode_terminals" in flags else format, trajectories, notes, **writing)


def _part_of(chosen: np.ndarray, lengths: np.ndarray, name: str, field: Any) -> np.ndarray | None:
    """None for a field whose rows cannot be told to belong to any episode, since it might hold a removed one."""
    if name.startswith("metadata/") or not field.shape or field.size == 1:
        return field[()]
    for rows in np.repeat(chosen, lengths), chosen, np.repeat(chosen, lengths + 1):
        if len(field) == len(rows):
            return field[()][rows]
    return None


def _write_npz(source: Path, place: Path, part_of: Callable[[str, Any], Any]) -> None:
    """Arrays of Python objects are left out, since reading them could run any code."""
    parts = {}
    with np.load(source) as arrays:
        for name in arrays:
            with suppress(ValueError):
                parts[name] = part_of(name, arrays[name])
    np.savez_compressed(place, **{name: part for name, part in parts.items() if part is not None})


def _write_hdf5(source: Path, place: Path, part_of: Callable[[str, Any], Any]) -> None:
    with h5py.File(source, "r", locking=False) as old, h5py.File(place, "w") as new:

        def copy(name: str, field: Any) -> None:
            if isinstance(field, h5py.Group):
                new.require_group(name).attrs.update(field.attrs)
            elif (part := part_of(name, field)) is not None:
                made = new.create_dataset(name, data=part, dtype=field.dtype, compression=field.compression)
                made.attrs.update(field.attrs)

        new.attrs.update(old.attrs)
        old.visititems(copy)


def _flags(name: str, column: np.ndarray) -> np.ndarray:
    if column.size != len(column) or column.dtype.kind not in "biuf":
        raise UserError(f"{name} should hold one flag for each step")
    if len(wrong := np.flatnonzero((column != 0) & (column != 1))):
        raise UserError(f"{name} holds {column.flat[wrong[0]]} in row {wrong[0]}, and should hold 0 or 1")
    return column.ravel() != 0


def _mark_time_outs(ends: np.ndarray, seen: np.ndarray, following: np.ndarray | None, limit: int | None) -> str:
    if following is not None:
        ends[:-1] |= (following[:-1] != seen[1:]).any(tuple(range(1, seen.ndim)))
        return "There is no timeouts field. An episode also ends where the next row does not continue it."
    if not limit:
        return "There is no timeouts field. Without a step limit, an episode that timed out runs into the next."
    for start, stop in itertools.pairwise([0, *np.flatnonzero(ends) + 1, len(ends)]):
        ends[start + limit - 1 : stop : limit] = True
    return f"There is no timeouts field. An episode also ends after {limit:,} steps."
