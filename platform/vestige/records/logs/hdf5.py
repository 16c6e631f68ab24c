"""HDF5 files, and d3rlpy's .h5 among them. d3rlpy's own readers drop or refuse data that real files hold."""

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


class Fields:
    """Counts what is read before it reads: a small compressed file can claim any size."""

    def __init__(self, file: h5py.File) -> None:
        self.file, self._numbers = file, 0

    def __iter__(self) -> Iterator[str]:
        return iter(self.file)

    def __contains__(self, name: str) -> bool:
        return name in self.file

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


def read(fields: Fields) -> Dataset:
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
    episodes = [Episode(*episode.for_d3rlpy(parts or episode.observations.shape[1:])) for episode in trajectories]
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
