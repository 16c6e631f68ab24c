"""Hold an agent's observations against the ones at hand, and stack frames for an agent that takes several."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from vestige_analysis.errors import UserError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class FrameStack:
    """The last frames, oldest first.

    On an axis that exists, zeros come before an episode's start, as with VecFrameStack and in d3rlpy. On a new first
    axis, the first frame is repeated, as with Gymnasium's FrameStackObservation.
    """

    count: int
    axes: Mapping[str | None, int | None]  # for each key of a dict, or for None. The axis None is a new one

    @classmethod
    def between(cls, own: Any, given: spaces.Space, count: int) -> Self | None:
        """If the agent's space is so many of the given frames. An agent that names no space gets the last axis."""
        theirs, axes = _parts(given), {}
        if own is not None and _parts(own).keys() != theirs.keys():
            return None
        for key, part in theirs.items():
            if not (isinstance(part, spaces.Box) and part.shape):
                return None
            fitting = [
                axis for axis in (-1, 0, None) if own is None or _fits(own, key, _stacked(part.shape, axis, count))
            ]
            if not fitting:
                return None
            axes[key] = fitting[0]
        return cls(count, axes)

    def push(self, seen: Any, earlier: Any, key: str | None = None) -> tuple[Any, Any]:
        """What the agent takes, and the frames to remember. `earlier` is None at the start."""
        if isinstance(seen, Mapping):
            pairs = {key: self.push(part, earlier and earlier[key], key) for key, part in seen.items()}
            return tuple({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))  # type: ignore[return-value]
        axis = self.axes[key]
        if earlier is None:
            earlier = np.repeat((seen if axis is None else np.zeros_like(seen))[:, None], self.count, 1)
        frames = np.concatenate([earlier[:, 1:], seen[:, None]], 1)
        return frames if axis is None else np.concatenate(frames.swapaxes(0, 1), -1 if axis else 1), frames


def frames_for(own: Any, given: spaces.Space, count: int | None, minigrid: bool) -> FrameStack | None:
    """Refuse observations that the agent does not take. Without `count`, only the bounds can prove a stack."""
    if count and count > 1:
        if stack := FrameStack.between(own, given, count):
            return stack
        raise UserError(f"{count} frames that are {outline(given)} do not give the agent's {outline(own)}")
    if own is None or outline(own) in (outline(given), outline(given, channels_first=True)):
        return None
    advice = "If it trained behind wrappers, name each with --wrapper module:Class"
    advice += ", such as minigrid.wrappers:ImgObsWrapper" * minigrid
    if (ratio := _size(own) // max(_size(given), 1)) > 1 and (stack := FrameStack.between(own, given, ratio)):
        if _repeats_bounds(own, given, ratio):
            return stack
        advice = f"That is what a stack of {ratio} frames gives. If it trained on one, pass --frame-stack {ratio}"
    raise UserError(f"the agent's observations are {outline(own)}, and the environment's {outline(given)}. {advice}")


def outline(space: Any, channels_first: bool = False) -> str:
    if isinstance(space, spaces.Dict):
        return "a dict of " + ", ".join(f"{key}: {outline(part, channels_first)}" for key, part in space.items())
    if isinstance(space, spaces.Discrete):
        return f"discrete, {space.n} of them"
    if isinstance(space, spaces.MultiDiscrete):
        return f"MultiDiscrete, with {space.nvec.tolist()} choices"
    if isinstance(space, spaces.Box):
        return f"continuous, of shape {_turned(space.shape) if channels_first else space.shape}"
    return type(space).__name__ + str(getattr(space, "shape", None) or "")


def as_shape(seen: np.ndarray, shape: Shape) -> np.ndarray:
    """A network may take pictures with their channels first."""
    turn = seen.shape[1:] != tuple(shape) and _turned(seen.shape[1:]) == tuple(shape)
    return seen.transpose(0, 3, 1, 2) if turn else seen.reshape(len(seen), *shape)


def _turned(shape: Shape) -> Shape:
    return shape[2:] + shape[:2] if len(shape) == 3 else shape


def _parts(space: Any) -> dict[str | None, Any]:
    return dict(space.items()) if isinstance(space, spaces.Dict) else {None: space}


def _size(space: Any) -> int:
    return sum(math.prod(part.shape or ()) for part in _parts(space).values())


def _stacked(shape: Shape, axis: int | None, count: int) -> Shape:
    return (
        (count, *shape)
        if axis is None
        else (*shape[:-1], shape[-1] * count)
        if axis
        else (shape[0] * count, *shape[1:])
    )


def _fits(own: Any, key: str | None, shape: Shape) -> bool:
    return _parts(own)[key].shape in (shape, _turned(shape))


def _repeats_bounds(own: Any, given: Any, count: int) -> bool:
    """VecFrameStack repeats each bound. Where all bounds are equal, any space of that size would pass."""
    if not (isinstance(given, spaces.Box) and len(np.unique(given.high)) > 1):
        return False
    return np.array_equal(own.high, np.repeat(given.high, count, -1))
