"""Trajectories of the `imitation` library: its folder of Arrow files, or its earlier .npz. Neither is unpickled."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vestige.records.logs.dataset import Dataset, check_size
from vestige.records.trajectories import checked
from vestige_analysis.errors import UserError

STATE = "state.json"
Episode = tuple[Any, Any, Any, Any]  # its observations, actions, rewards or None, and whether it ended


def read_folder(folder: Path) -> Dataset:
    try:
        episodes = list(_of_folder(folder))
    except (OSError, EOFError, ValueError, LookupError, pa.ArrowException) as error:
        raise UserError(f"cannot be read as trajectories of the imitation library: {error}") from None
    return replace(_dataset(episodes), write_part=partial(_write_part, folder), suffix="", renumbers=True)


def _write_part(source: Path, place: Path, chosen: list[bool]) -> None:
    place.mkdir()
    first = 0
    for file in _files(source):
        with pa.ipc.open_stream(file) as batches:
            table = batches.read_all()
        with pa.ipc.new_stream(place / file.name, table.schema) as stream:
            stream.write_table(table.filter(pa.array(chosen[first : first + len(table)], pa.bool_())))
        first += len(table)
    for file in filter(Path.exists, (source / STATE, source / "dataset_info.json")):
        shutil.copyfile(file, place / file.name)


def read_archive(arrays: Any) -> Dataset:
    """`indices` says where the actions are split. Each episode has one observation more."""
    cuts = arrays["indices"].astype(int)
    seen, actions = np.split(arrays["obs"], cuts + np.arange(len(cuts)) + 1), np.split(arrays["acts"], cuts)
    rewards = np.split(arrays["rews"], cuts) if "rews" in arrays else [None] * len(actions)
    return _dataset([*zip(seen, actions, rewards, arrays["terminal"], strict=True)])


def _dataset(episodes: list[Episode]) -> Dataset:
    """The library's `terminal` is also set after a time-out."""
    trajectories = [
        checked(number, seen, actions, np.zeros(len(actions)) if rewards is None else rewards, ended)
        for number, (seen, actions, rewards, ended) in enumerate(episodes)
    ]
    rewarded = all(rewards is not None for _, _, rewards, _ in episodes)
    return Dataset("imitation", trajectories, rewarded=rewarded, one_flag=True)


def _files(folder: Path) -> list[Path]:
    return [folder / Path(one["filename"]).name for one in json.loads((folder / STATE).read_bytes())["_data_files"]]


def _of_folder(folder: Path) -> Iterator[Episode]:
    files = _files(folder)
    check_size(sum(file.stat().st_size for file in files) // 4)
    for file in files:
        with pa.ipc.open_stream(file) as batches:
            table = batches.read_all()
        for row in range(len(table)):
            one = {name: table[name][row].as_py() for name in table.column_names if name != "infos"}
            yield one["obs"], one["acts"], one.get("rews"), one["terminal"]
