"""New MiniGrid maps from given ones: more of their kind to train on, and unusual ones to plant in an audit."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX
from scipy import ndimage

from vestige.records.simulator import DOOR, EMPTY, GOAL, GREY, KEY, LAVA, LOCKED, STATE, TYPE, WALL
from vestige.records.starts import Start

PATIENCE, PLACINGS = 3000, 50  # splices in a row that give no new map, and tries at furnishing one
FLOOR, KINDS = np.array([EMPTY, 0, 0], np.uint8), 11
OBSTACLES = 0.08  # the share of an unusual map's floor that is blocked
Pose = tuple[int, int, int]


def content(start: Start) -> object:
    """Equal for a made map and one that a seed gives, which their ids are not."""
    return start.id if start.grid is None else (start.grid.tobytes(), start.pose)


def solvable(grid: np.ndarray, pose: Pose) -> bool:
    """Whether the goal can be reached, and the grid's edge cannot. A map has one key at most."""
    kinds = grid[..., TYPE]

    def reached(passable: np.ndarray) -> np.ndarray:
        regions = ndimage.label(passable)[0]
        return regions == regions[pose[:2]]

    free = (kinds != WALL) & (kinds != LAVA)
    near = reached(free & (grid[..., STATE] != LOCKED) & (kinds != GOAL))
    near = reached(free & (kinds != GOAL)) if (kinds[near] == KEY).any() else near
    enclosed = not (near[[0, -1]].any() or near[:, [0, -1]].any())
    return enclosed and bool((kinds[ndimage.binary_dilation(near)] == GOAL).any())


def remixed(members: Sequence[Start], count: int, rng: np.random.Generator) -> list[Start]:
    """Up to `count` distinct maps, each spliced from two earlier ones, so that the later are far from any member.

    What all members have in common stays: a key or goal that never moves, how many objects and rooms they have, and
    whether the key and the goal are in the agent's room. What they have in different places is placed anew.
    """
    grids, poses = np.array([one.grid for one in members]), np.array([one.pose for one in members])
    shared, varies = (grids == grids[0]).all((0, 3)), np.ptp(poses, axis=0) > 0
    counts, beginnings = np.array([*map(_counts, grids)]), {*map(_beginning, grids, poses)}
    objects, frame = np.isin(grids[..., TYPE], (KEY, GOAL)), shared & (grids[0, ..., TYPE] == WALL)
    turns = [turn for turn in _symmetries(frame) if (turn(frame) == frame).all()]
    fixed, loose = objects[0] & shared, grids[0][objects[0] & ~shared]
    layouts = [*np.where(objects[..., None], FLOOR, grids)]

    def furnished(layout: np.ndarray) -> Start | None:
        floor = _indoors(layout := np.where(fixed[..., None], grids[0], layout))
        # One try would favour the layouts with much room, and more so in each generation.
        for _ in range(PLACINGS if len(floor) > len(loose) else 0):
            grid, (place, *places) = layout.copy(), floor[rng.choice(len(floor), len(loose) + 1, replace=False)]
            for cell, (x, y) in zip(loose, places, strict=True):
                grid[x, y] = cell
            x, y = place if varies[:2].any() else poses[0, :2]
            pose = int(x), int(y), int(rng.integers(4) if varies[2] else poses[0, 2])
            if _beginning(grid, pose) in beginnings and solvable(grid, pose):
                return _start(grid, pose, members[0].seed)
            if not (len(loose) or varies.any()):
                break
        return None

    # A member may be made again, as any other map may. Leaving it out would be a leak of its own.
    made, fruitless = dict[str, Start](), 0
    while len(made) < 2 * count and fruitless < PATIENCE:
        first, second = (turns[rng.integers(len(turns))](layouts[n]) for n in rng.integers(len(layouts), size=2))
        layout, fruitless = _spliced(first, second, rng), fruitless + 1
        alike = ((counts.min(0) <= (own := _counts(layout))) & (own <= counts.max(0))).all()
        if alike and (new := furnished(layout)) and new.id not in made:
            made[new.id], fruitless = new, 0
            layouts.append(layout)
    return list(made.values())[-count:]


def unusual(start: Start, rng: np.random.Generator) -> Start:
    """The map with obstacles strewn over its floor, which no map of its family has. It can still be solved."""
    assert start.grid is not None and start.pose is not None
    grid, pose = start.grid.copy(), start.pose
    obstacle = (LAVA, COLOR_TO_IDX["red"], 0) if (grid[..., TYPE] == LAVA).any() else (WALL, GREY, 0)
    floor = _indoors(grid)
    wanted = max(1, round(OBSTACLES * len(floor)))
    for x, y in rng.permutation(floor):
        if wanted and (x, y) != pose[:2]:
            grid[x, y] = obstacle
            if solvable(grid, pose):
                wanted -= 1
            else:
                grid[x, y] = FLOOR
    return _start(grid, pose, start.seed)


def _start(grid: np.ndarray, pose: Pose, seed: int) -> Start:
    """No seed gives it, so only the simulator can play it."""
    return Start(hashlib.sha256(grid.tobytes() + repr(pose).encode()).hexdigest(), seed, grid, pose)


def _rooms(grid: np.ndarray) -> tuple[np.ndarray, int]:
    kinds = grid[..., TYPE]
    return ndimage.label((kinds != WALL) & (kinds != LAVA) & (kinds != DOOR))


def _counts(grid: np.ndarray) -> np.ndarray:
    return np.append(np.bincount(grid[..., TYPE].ravel(), minlength=KINDS)[[WALL, DOOR, LAVA]], _rooms(grid)[1])


def _beginning(grid: np.ndarray, pose: Sequence[int]) -> tuple[int, bool, bool]:
    """What the agent stands on, and whether the key and the goal are in its room."""
    rooms, place = _rooms(grid)[0], (pose[0], pose[1])
    near = grid[rooms == rooms[place], TYPE]
    return int(grid[place][TYPE]), KEY in near, GOAL in near


def _indoors(grid: np.ndarray) -> np.ndarray:
    """The places of the empty cells that walls close in."""
    regions = ndimage.label(grid[..., TYPE] != WALL)[0]
    return np.argwhere((grid[..., TYPE] == EMPTY) & ((regions != regions[0, 0]) | (regions[0, 0] == 0)))


def _symmetries(grid: np.ndarray) -> list:
    def turned(grid: np.ndarray, axes: tuple[int, ...], swapped: bool) -> np.ndarray:
        return np.flip(grid.swapaxes(0, 1) if swapped else grid, axes)

    swaps = (False, True) if grid.shape[0] == grid.shape[1] else (False,)
    return [partial(turned, axes=axes, swapped=swap) for axes in ((), (0,), (1,), (0, 1)) for swap in swaps]


def _spliced(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A band of the second's rows or columns, laid over the first."""
    grid, axis = first.copy(), int(rng.integers(2))
    band = slice(*np.sort(rng.choice(grid.shape[axis] + 1, 2, replace=False)))
    grid.swapaxes(0, axis)[band] = second.swapaxes(0, axis)[band]
    return grid
