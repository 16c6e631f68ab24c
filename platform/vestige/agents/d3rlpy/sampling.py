"""A log's episodes as a d3rlpy agent saw them in training, which its file does not record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vestige.agents.frames import as_shape
from vestige.records.logs.dataset import Dataset, check_size
from vestige.records.observations import in_shape, parts_of
from vestige.records.trajectories import Trajectory
from vestige_analysis.errors import UserError


def frame_shapes(shape: Sequence[Any], frames: int) -> list[list[int]]:
    """Of each part of one frame. d3rlpy stacks frames on the first axis."""
    if any(part[0] % frames for part in parts_of(shape)):
        raise UserError(f"observations of the shape {tuple(shape)} do not stack {frames} frames on their first axis")
    return [[part[0] // frames, *part[1:]] for part in parts_of(shape)]


def as_trained_on(dataset: Dataset, shape: Sequence[Any], frames: int) -> Dataset:
    """With pictures' channels first and frames stacked, as in the agent's `shape`. The episodes keep their ids."""
    shapes, logged = frame_shapes(shape, frames), dataset.trajectories[0].observations.shape[1:]
    turned = len(logged) == 3 and [list(logged)] != shapes
    if frames == 1 and not turned:
        return dataset
    check_size(frames * sum(episode.observations.size for episode in dataset.trajectories))

    def changed(one: Trajectory) -> Trajectory:
        seen = as_shape(one.observations, tuple(shapes[0])) if turned else one.observations
        stacks = [_stacked(part.reshape(len(part), -1), frames) for part in in_shape(seen, shapes)]
        return replace(one, observations=np.hstack(stacks), logged_as=one.id)

    return replace(dataset, trajectories=[*map(changed, dataset.trajectories)])


def _stacked(rows: np.ndarray, frames: int) -> np.ndarray:
    """The oldest comes first, and zeros come before the episode's start."""
    padded = np.pad(rows, [(frames - 1, 0), (0, 0)])
    return np.hstack([padded[start : start + len(rows)] for start in range(frames)])
