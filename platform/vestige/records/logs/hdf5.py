"""D4RL's flat HDF5 files, and d3rlpy's .h5. d3rlpy's own readers drop or refuse data that real files hold."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vestige.records.logs.dataset import Dataset, check_size
from vestige.records.trajectories import checked
from vestige_analysis.errors import UserError, check_format

KEPT, FORMAT = "vestige", 1
REQUIRED = ("observations", "actions", "rewards", "terminals")
OPTIONAL = ("timeouts", "episode_terminals", "next_observations")  # d3rlpy 1.x marks every end in the second


class Fields:
    """Counts what is read before it reads: a small compressed file can claim any size."""

    def __init__(self, file: h5py.File) -> None:
        self.file, self._numbers = file, 0

    def __getitem__(self, name: str) -> np.ndarray:
        field = self.file.get(name)
        if not isinstance(field, h5py.Dataset) or field.shape is None:
            raise UserError(f"the field {name} is missing. docs/datasets.md lists the formats that Vestige reads")
        self._numbers += field.size
        check_size(self._numbers)
        return np.asarray(field[()])


@contextmanager
def opened(path: Path) -> Iterator[Fields]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield Fields(file)
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise UserError(f"cannot be read as HDF5: {error}") from None


def read(fields: Fields, step_limit: int | None) -> Dataset:
    return _by_episode(fields) if "num_episodes" in fields.file else _flat(fields, step_limit)


def _by_episode(fields: Fields) -> Dataset:
    def observations(episode: int) -> Any:
        names = (f"observations_{episode}_{n}" for n in itertools.count())
        parts = itertools.takewhile(fields.file.__contains__, names)
        return tuple(fields[part] for part in parts) or fields[f"observations_{episode}"]

    kept = json.loads(fields.file.attrs.get(KEPT, "{}"))
    check_format(kept.get("format", FORMAT), FORMAT)
    trajectories, count = [], int(fields["num_episodes"])
    if len(kept.get("ids", range(count))) != count:
        raise UserError(f"it has {count:,} episodes and ids for {len(kept['ids']):,}: another program changed it")
    for n in range(count):
        steps = slice(-1 if kept and kept["padded"][n] else None)
        actions, rewards = (np.atleast_1d(fields[f"{name}_{n}"])[steps] for name in ("actions", "rewards"))
        trajectories.append(checked(n, observations(n), actions, rewards, fields[f"terminated_{n}"].any()))
    return Dataset(
        "d3rlpy", trajectories, own_ids=kept.get("ids"), owners=kept.get("owners"), rewarded=kept.get("rewarded", True)
    )


def write(path: Path, dataset: Dataset, chosen: list[bool], parts: list[list[int]] | None = None) -> None:
    """d3rlpy's format. An attribute that d3rlpy ignores keeps the ids and owners, and marks the rows of padding.

    `parts` holds the shapes of a tuple observation, whose numbers the dataset has side by side.
    """
    from d3rlpy.dataset import Episode, dump

    trajectories = list(itertools.compress(dataset.trajectories, chosen))
    episodes = [Episode(*one.for_d3rlpy(parts or one.observations.shape[1:])) for one in trajectories]
    with path.open("w+b") as file:
        dump(episodes, file)
    kept = {
        "format": FORMAT,
        "ids": list(itertools.compress(dataset.ids, chosen)),
        "owners": dataset.owners and list(itertools.compress(dataset.owners, chosen)),
        "rewarded": dataset.rewarded,
        "padded": [episode.size() > len(one) for episode, one in zip(episodes, trajectories, strict=True)],
    }
    with h5py.File(path, "a") as file:
        file.attrs[KEPT] = json.dumps(kept)


def _flat(fields: Fields, step_limit: int | None) -> Dataset:
    columns = {name: fields[name] for name in (*REQUIRED, *filter(fields.file.__contains__, OPTIONAL))}
    rows = len(np.atleast_1d(columns["actions"]))
    for name, column in columns.items():
        if column.shape[:1] != (rows,):
            raise UserError(
                f"{name} has the shape {column.shape}, but there are {rows} actions. It needs a row for each action"
            )
    observations, following = columns["observations"], columns.pop("next_observations", None)
    if following is not None and following.shape != observations.shape:
        raise UserError(f"next_observations has the shape {following.shape}, and observations {observations.shape}")
    flags = {name: _flags(name, columns[name]) for name in ("terminals", *OPTIONAL) if name in columns}
    ends, notes = np.any(list(flags.values()), 0), []
    if len(flags) == 1:
        notes.append(_mark_time_outs(ends, observations, following, step_limit))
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
        trajectories.append(checked(number, seen, actions, rewards, flags["terminals"][stop - 1]))  # over a time-out
    return Dataset("d3rlpy 1.x" if "episode_terminals" in flags else "d4rl", trajectories, notes)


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
