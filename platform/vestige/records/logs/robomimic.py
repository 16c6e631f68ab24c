"""robomimic's HDF5 files: a group for each demonstration, with its observations under several keys."""

from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vestige.records.logs.columns import Columns, observation_keys
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.hdf5 import Fields
from vestige.records.trajectories import checked
from vestige_analysis.errors import UserError


def recognises(file: h5py.File) -> bool:
    return isinstance(data := file.get("data"), h5py.Group) and any(name.startswith("demo") for name in data)


def read(fields: Fields, mapping: Columns, split: str | None) -> Dataset:
    """The keys are set side by side, in the order of `mapping`, or else of their names and without the pictures."""
    everyone = sorted(data := fields.file["data"], key=lambda name: (len(name), name))
    demos, group = _chosen(fields, everyone, mapping.get("episode"), split)
    if not isinstance(first := data[demos[0]].get("obs"), h5py.Group):
        raise UserError("it holds states but no observations: robomimic's dataset_states_to_obs.py adds them")
    if mapping.keys() - {"observation", "episode", "owner"}:
        raise UserError("in a robomimic file, --column chooses the observation's keys, or a mask as episode=mask/NAME")
    flat = sorted(key for key in first if first[key].ndim <= 2)
    keys = observation_keys(sorted(first), mapping["observation"]) if "observation" in mapping else flat
    if not keys:
        raise UserError(f"its observations are all pictures. Choose among {', '.join(first)} with --column")
    rewarded, trajectories = "rewards" in data[demos[0]], []
    for name in demos:
        demo, actions = data[name], fields[f"data/{name}/actions"]
        seen = tuple(fields[f"data/{name}/obs/{key}"] for key in keys)
        if "next_obs" in demo:
            seen = tuple(
                np.concatenate([part, demo["next_obs"][key][-1:]]) for key, part in zip(keys, seen, strict=True)
            )
        rewards = fields[f"data/{name}/rewards"] if rewarded else np.zeros(len(actions))
        trajectories.append(checked(name, seen, actions, rewards, "dones" in demo and demo["dones"][-1:].any()))
    notes = [f"The observation is read in this order: {', '.join(keys)}."]
    notes += [f"Keys that are not read: {', '.join(sorted({*first} - {*keys}))}."] * (len(first) > len(keys))
    if left_out := sorted({*everyone} - {*demos}):
        notes.append(
            f"Only the {len(demos):,} of {len(everyone):,} demonstrations in {group} are read. "
            "--column episode=mask/NAME chooses another mask, and episode=data all of them."
        )
    about: dict[str, Any] = {"own_ids": demos, "columns": {"observation": keys}, "left_out": left_out}
    about |= {"write_part": partial(_write_part, Path(fields.file.filename), demos + left_out), "suffix": ".hdf5"}
    return Dataset("robomimic", trajectories, notes, rewarded=rewarded, **about)


def _chosen(fields: Fields, demos: list[str], named: list[str] | None, split: str | None) -> tuple[list[str], str]:
    """The demonstrations of a split, and its group. A mask that the user names takes the place of mask/train."""
    group = named[0] if named and split == "train" else f"mask/{split}"
    if group == "data" or not split or (group not in fields and not named):
        return demos, "data"
    if not group.startswith("mask/") or group not in fields:
        raise UserError(f"it has no {group}. Its masks are {', '.join(fields.file.get('mask', ['none']))}")
    listed = {*fields[group].astype(str)}
    if not (chosen := [name for name in demos if name in listed]):
        raise UserError(f"{group} lists none of its demonstrations")
    return chosen, group


def _write_part(source: Path, demos: list[str], place: Path, chosen: list[bool]) -> None:
    """Into a new file, since HDF5 keeps the bytes of a group that is deleted. The demonstrations keep their names."""
    kept = {*compress(demos, chosen)}
    with h5py.File(source, "r", locking=False) as old, h5py.File(place, "w") as new:
        new.attrs.update(old.attrs)
        for name in old.keys() - {"data", "mask"}:
            old.copy(name, new)
        (data := new.create_group("data")).attrs.update(old["data"].attrs)
        for name in filter(kept.__contains__, old["data"]):
            old["data"].copy(name, data, expand_external=True, expand_soft=True)
        if "total" in data.attrs:
            data.attrs["total"] = sum(len(demo["actions"]) for demo in data.values())
        for name, mask in old.get("mask", {}).items():
            new[f"mask/{name}"] = np.array([demo for demo in mask[()].astype(str) if demo in kept], "S")
