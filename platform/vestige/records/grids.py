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


class Family:
    """What some maps have in common, from which more of their kind can be made.

    That is a key or goal that never moves, how many objects and rooms they have, and whether the key and the goal are
    in the agent's room. What they have in different places can be placed anew.
    """

    def __init__(self, maps: Sequence[Start]) -> None:
        grids, poses = np.array([one.grid for one in maps]), np.array([one.pose for one in maps])
        self._first, self._pose, self._seed = grids[0], poses[0], maps[0].seed
        shared, self._varies = (grids == grids[0]).all((0, 3)), np.ptp(poses, axis=0) > 0
        counts, self._beginnings = np.array([*map(_counts, grids)]), {*map(_beginning, grids, poses)}
        objects, frame = _objects(grids), shared & (grids[0, ..., TYPE] == WALL)
        self._fewest, self._most, self._open = counts.min(0), counts.max(0), np.argwhere(~shared)
        self.turns = [turn for turn in _symmetries(frame) if (turn(frame) == frame).all()]
        self._fixed, self._loose = objects[0] & shared, grids[0][objects[0] & ~shared]

    def allows(self, layout: np.ndarray) -> bool:
        return bool(((self._fewest <= (own := _counts(layout))) & (own <= self._most)).all())

    def furnished(self, layout: np.ndarray, rng: np.random.Generator) -> Start | None:
        floor, loose = _indoors(layout := np.where(self._fixed[..., None], self._first, layout)), self._loose
        # One try would favour the layouts with much room, and more so in each generation.
        for _ in range(PLACINGS if len(floor) > len(loose) else 0):
            grid, (place, *places) = layout.copy(), floor[rng.choice(len(floor), len(loose) + 1, replace=False)]
            for cell, (x, y) in zip(loose, places, strict=True):
                grid[x, y] = cell
            if made := self._checked(grid, self._posed(place, rng)):
                return made
            if not (len(loose) or self._varies.any()):
                break
        return None

    def mutated(self, parent: Start, donor: Start, rng: np.random.Generator) -> Start | None:
        """With a band of the donor's walls, with two cells swapped, or with another start. None if that is no map."""
        assert parent.grid is not None and parent.pose and donor.grid is not None
        grid, pose, change = parent.grid.copy(), parent.pose, rng.integers(4)
        if change < 2:
            layout = _spliced(_layout(grid), self.turns[rng.integers(len(self.turns))](_layout(donor.grid)), rng)
            if change:
                return self.furnished(layout, rng) if self.allows(layout) else None
            grid = np.where(_objects(grid)[..., None], grid, layout)
        elif change == 2 and len(self._open):
            filled = self._open[grid[*self._open.T, TYPE] != EMPTY]
            one = filled[rng.integers(len(filled))] if len(filled) else self._open[0]
            near = self._open[(self._open == one).any(1)]  # along a wall, or else a straight move
            other = near[rng.integers(len(near))]
            grid[*one], grid[*other] = parent.grid[*other], parent.grid[*one]
        elif len(floor := _indoors(grid)):
            pose = self._posed(floor[rng.integers(len(floor))], rng)
        return self._checked(grid, pose) if self.allows(grid) else None

    def _posed(self, place: np.ndarray, rng: np.random.Generator) -> Pose:
        x, y = place if self._varies[:2].any() else self._pose[:2]
        return int(x), int(y), int(rng.integers(4) if self._varies[2] else self._pose[2])

    def _checked(self, grid: np.ndarray, pose: Pose) -> Start | None:
        playable = _beginning(grid, pose) in self._beginnings and solvable(grid, pose)
        return _start(grid, pose, self._seed) if playable else None


def remixed(members: Sequence[Start], count: int, rng: np.random.Generator) -> list[Start]:
    """Up to `count` distinct maps, each spliced from two earlier ones, so that the later are far from any member."""
    family, layouts = Family(members), [*_layout(np.array([one.grid for one in members]))]
    # A member may be made again, as any other map may. Leaving it out would be a leak of its own.
    made, fruitless, turns = dict[str, Start](), 0, family.turns
    while len(made) < 2 * count and fruitless < PATIENCE:
        first, second = (turns[rng.integers(len(turns))](layouts[n]) for n in rng.integers(len(layouts), size=2))
        layout, fruitless = _spliced(first, second, rng), fruitless + 1
        if family.allows(layout) and (new := family.furnished(layout, rng)) and new.id not in made:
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


def _objects(grids: np.ndarray) -> np.ndarray:
    return (grids[..., TYPE] == KEY) | (grids[..., TYPE] == GOAL)


def _layout(grids: np.ndarray) -> np.ndarray:
    return np.where(_objects(grids)[..., None], FLOOR, grids)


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
