"""Minari datasets, read and written through minari. d3rlpy's reader misaligns their T + 1 observations."""

import json
import re
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import h5py
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import METADATA_FILE_NAME, MinariStorage
from minari.storage import get_dataset_path

from vestige.records.logs.columns import observation_keys
from vestige.records.logs.dataset import Dataset, check_size
from vestige.records.observations import numbers_in
from vestige.records.trajectories import Trajectory, checked
from vestige.runtime.new_folders import whole_or_nothing
from vestige_analysis.errors import UserError

ID = re.compile(r"[-\w][-\w/]*-v\d+")
HDF5_FILE = "main_data.hdf5"
GOAL_KEYS = ["observation", "desired_goal"]  # what d3rlpy's `get_minari` feeds of a goal task


def locate(path: Path) -> Path | None:
    """The `data` folder, from a dataset's id, its folder, that folder itself or Minari's file in it."""
    if not path.exists() and ID.fullmatch(path.as_posix()):
        path = get_dataset_path(path.as_posix())
    folders = [path.parent] if path.name in (HDF5_FILE, METADATA_FILE_NAME) else [path / "data", path]
    return next((folder for folder in folders if (folder / METADATA_FILE_NAME).is_file()), None)


def read(folder: Path, named: list[str] | None, width: int | None) -> Dataset:
    """Of a dict observation, the keys that are `named` are read, or else those that give the agent's `width`."""
    trajectories: list[Trajectory] = []
    place = METADATA_FILE_NAME
    try:
        metadata = MinariStorage.read_raw_metadata(folder)
        # Without the spaces, minari would import and run whatever entry point the file names.
        if missing := {"observation_space", "action_space"} - set(metadata):
            raise UserError(f"{METADATA_FILE_NAME} has no {min(missing)}")
        spec, storage = json.loads(metadata.get("env_spec") or "{}"), MinariStorage.read(folder)
        place, numbers, keys = "episode 0", 0, _keys(storage.observation_space, named, width)
        for number, episode in enumerate(storage.get_episodes(range(metadata["total_episodes"]))):
            seen = tuple(episode["observations"][key] for key in keys) or episode["observations"]
            columns = seen, episode["actions"], episode["rewards"]
            trajectories.append(checked(number, *columns, np.any(episode["terminations"][-1:])))
            place, numbers = f"episode {number + 1}", numbers + trajectories[-1].observations.size
            check_size(numbers)
    except UserError:
        raise
    except (OSError, RuntimeError, ValueError, LookupError, TypeError, AssertionError) as error:
        raise UserError(f"minari cannot read {place}: {error}") from None
    notes, chosen = (
        ([f"The observation is read in this order: {', '.join(keys)}."], {"observation": keys}) if keys else ([], {})
    )
    writing: dict[str, Any] = {"write_part": partial(_write_part, folder), "suffix": "", "renumbers": True}
    return Dataset(
        "minari", trajectories, notes, spec.get("id"), spec.get("max_episode_steps"), columns=chosen, **writing
    )


def _write_part(source: Path, place: Path, chosen: list[bool]) -> None:
    """The episodes are copied as they are stored, since minari would compress their pictures a second time."""
    metadata, kept = json.loads((source / METADATA_FILE_NAME).read_bytes()), np.flatnonzero(chosen).tolist()
    (folder := place / "data").mkdir(parents=True)
    if (source / HDF5_FILE).exists():
        with (
            h5py.File(source / HDF5_FILE, "r", locking=False) as old,
            h5py.File(folder / HDF5_FILE, "w", track_order=True) as new,
        ):
            for number, before in enumerate(kept):
                old.copy(f"episode_{before}", new, f"episode_{number}")
                new[f"episode_{number}"].attrs["id"] = number
            steps = sum(len(episode["rewards"]) for episode in new.values())
    else:
        steps = 0
        for number, before in enumerate(kept):
            about = Path(shutil.copytree(source / str(before), folder / str(number)), METADATA_FILE_NAME)
            about.write_text(json.dumps(episode := json.loads(about.read_bytes()) | {"id": number}))
            steps += episode["total_steps"]
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6
    metadata |= {"total_episodes": len(kept), "total_steps": steps, "dataset_size": round(size, 1)}
    (folder / METADATA_FILE_NAME).write_text(json.dumps(metadata))


def _keys(space: gymnasium.Space, named: list[str] | None, width: int | None) -> list[str]:
    """None of them stands for the whole observation."""
    if not isinstance(space, gymnasium.spaces.Dict):
        return []
    if named:
        return observation_keys(sorted(space), named)
    is_goal_task = {*GOAL_KEYS} < {*space}
    return GOAL_KEYS if is_goal_task and sum(numbers_in(space[key]) for key in GOAL_KEYS) == width else []


def write(folder: Path, trajectories: Iterable[Trajectory], env: gymnasium.Env, description: str) -> None:
    with whole_or_nothing(folder) as draft:
        storage = MinariStorage.new(draft / "data", env.observation_space, env.action_space, env.spec)
        name = folder.name if ID.fullmatch(folder.name) else re.sub(r"\W", "-", folder.name) + "-v0"
        storage.update_metadata({"dataset_id": name, "minari_version": minari.__version__, "description": description})
        storage.update_episodes(map(_buffer, trajectories))


def _buffer(one: Trajectory) -> EpisodeBuffer:
    last = np.arange(len(one)) == len(one) - 1
    columns = {"observations": one.observations.astype(float), "actions": one.actions, "rewards": one.rewards}
    return EpisodeBuffer(**columns, terminations=last & one.terminated, truncations=last & (not one.terminated))
