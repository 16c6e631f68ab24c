"""robomimic's HDF5 files: a group for each demonstration, with its observations under several keys."""

import h5py
import numpy as np

from vestige.records.logs.columns import Columns, matched
from vestige.records.logs.dataset import Dataset
from vestige.records.logs.hdf5 import Fields
from vestige.records.trajectories import checked
from vestige_analysis.errors import UserError


def recognises(file: h5py.File) -> bool:
    return isinstance(data := file.get("data"), h5py.Group) and any(name.startswith("demo") for name in data)


def read(fields: Fields, mapping: Columns) -> Dataset:
    """The keys are set side by side, in the order of `mapping`, or else of their names and without the pictures."""
    demos = sorted(data := fields.file["data"], key=lambda name: (len(name), name))
    if not isinstance(first := data[demos[0]].get("obs"), h5py.Group):
        raise UserError("it holds states but no observations: robomimic's dataset_states_to_obs.py adds them")
    if mapping.keys() - {"observation"}:
        raise UserError("in a robomimic file, --column can only choose the keys of the observation")
    flat = sorted(key for key in first if first[key].ndim <= 2)
    keys = matched(sorted(first), mapping)["observation"] if mapping else flat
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
    return Dataset("robomimic", trajectories, notes, own_ids=demos, columns={"observation": keys}, rewarded=rewarded)
