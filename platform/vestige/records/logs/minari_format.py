"""Minari datasets, read and written through minari. d3rlpy's reader misaligns their T + 1 observations."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import gymnasium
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
GOAL_KEYS = ["observation", "desired_goal"]  # what d3rlpy's `get_minari` feeds of a goal task


def locate(path: Path) -> Path | None:
    """The `data` folder, from a dataset's id, its folder, that folder itself or Minari's file in it."""
    if not path.exists() and ID.fullmatch(path.as_posix()):
        path = get_dataset_path(path.as_posix())
    folders = [path.parent] if path.name in ("main_data.hdf5", METADATA_FILE_NAME) else [path / "data", path]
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
    return Dataset("minari", trajectories, notes, spec.get("id"), spec.get("max_episode_steps"), columns=chosen)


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
