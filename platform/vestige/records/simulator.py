"""MiniGrid's rules, compiled and batched, for grids of walls, doors, keys, lava and goals.

MiniGrid generates every map. This file only steps them, and must equal MiniGrid step for step.
"""

from collections.abc import Sequence

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX
from numba import njit

from vestige.records.starts import Start
from vestige.records.tasks import VIEW

EMPTY, WALL, DOOR, KEY, GOAL, LAVA = (OBJECT_TO_IDX[name] for name in ("empty", "wall", "door", "key", "goal", "lava"))
OPEN, CLOSED, LOCKED = (STATE_TO_IDX[name] for name in ("open", "closed", "locked"))
GREY = COLOR_TO_IDX["grey"]
LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE = range(6)
TYPE, COLOUR, STATE = range(3)  # the channels of a cell
X, Y, DIRECTION, HELD, STEPS = range(5)  # the columns of an agent; HELD is its key's colour
NOTHING = -1
DX, DY = (1, 0, -1, 0), (0, 1, 0, -1)


class Simulator:
    """`size` slots, each playing one of the given maps."""

    def __init__(self, records: Sequence[Start], size: int, step_limit: int) -> None:
        self._maps = np.array([record.grid for record in records])
        self._starts = np.zeros((len(records), 5), np.int64)
        self._starts[:, :HELD] = np.array([record.pose for record in records])
        self._starts[:, HELD] = NOTHING
        self._step_limit = step_limit
        self.grids = np.zeros((size, *self._maps.shape[1:]), np.uint8)
        self.agents = np.zeros((size, 5), np.int64)

    def reset(self, slots: np.ndarray, records: np.ndarray) -> np.ndarray:
        self.grids[slots] = self._maps[records]
        self.agents[slots] = self._starts[records]
        return _observe(self.grids, self.agents, slots)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        return _step(self.grids, self.agents, slots, actions, self._step_limit)

    def keep(self, slots: np.ndarray) -> None:
        """Go on with only these slots. One that is named twice is copied."""
        self.grids, self.agents = self.grids[slots], self.agents[slots]

    def close(self) -> None:
        pass


@njit(cache=True)
def goal_reward(steps: np.ndarray, step_limit: int) -> np.ndarray:
    return 1 - 0.9 * (steps / step_limit)


@njit(cache=True)
def _step(
    grids: np.ndarray, agents: np.ndarray, slots: np.ndarray, actions: np.ndarray, step_limit: int
) -> tuple[np.ndarray, ...]:
    rewards = np.zeros(len(slots))
    terminated = np.zeros(len(slots), np.bool_)
    truncated = np.zeros(len(slots), np.bool_)
    for row, slot in enumerate(slots):
        agent = agents[slot]
        agent[STEPS] += 1
        entered = _act(grids[slot], agent, actions[row])
        if entered == GOAL:
            rewards[row] = goal_reward(agent[STEPS], step_limit)
        terminated[row] = entered in (GOAL, LAVA)
        truncated[row] = agent[STEPS] >= step_limit
    return _observe(grids, agents, slots), rewards, terminated, truncated


@njit(cache=True)
def _act(grid: np.ndarray, agent: np.ndarray, action: int) -> int:
    """Apply one action, and return the type of the cell that the agent walked into, if any."""
    x, y = agent[X] + DX[agent[DIRECTION]], agent[Y] + DY[agent[DIRECTION]]
    ahead = grid[x, y]
    kind = int(ahead[TYPE])
    if action == LEFT:
        agent[DIRECTION] = (agent[DIRECTION] + 3) % 4
    elif action == RIGHT:
        agent[DIRECTION] = (agent[DIRECTION] + 1) % 4
    elif action == FORWARD and (kind in (EMPTY, GOAL, LAVA) or (kind == DOOR and ahead[STATE] == OPEN)):
        agent[X], agent[Y] = x, y
        return kind
    elif action == PICK_UP and kind == KEY and agent[HELD] == NOTHING:
        agent[HELD] = ahead[COLOUR]
        ahead[TYPE], ahead[COLOUR] = EMPTY, 0
    elif action == DROP and kind == EMPTY and agent[HELD] != NOTHING:
        ahead[TYPE], ahead[COLOUR] = KEY, agent[HELD]
        agent[HELD] = NOTHING
    elif action == TOGGLE and kind == DOOR:
        if ahead[STATE] == OPEN:
            ahead[STATE] = CLOSED
        elif ahead[STATE] == CLOSED or agent[HELD] == ahead[COLOUR]:
            ahead[STATE] = OPEN
    return NOTHING


@njit(cache=True)
def _observe(grids: np.ndarray, agents: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Each agent's view: it stands at the middle of the last row and looks towards row 0."""
    views = np.zeros((len(slots), VIEW, VIEW, 3), np.uint8)  # all zeros is MiniGrid's "unseen"
    clear = np.empty(VIEW, np.bool_)
    lit = np.empty((VIEW, VIEW), np.bool_)
    middle, near = VIEW // 2, VIEW - 1
    width, height = grids.shape[1:3]
    for row, slot in enumerate(slots):
        grid, agent, view = grids[slot], agents[slot], views[row]
        dx, dy = DX[agent[DIRECTION]], DY[agent[DIRECTION]]
        lit[:] = False
        lit[middle, near] = True
        for j in range(near, -1, -1):
            for i in range(VIEW):
                x = agent[X] + (near - j) * dx - (i - middle) * dy
                y = agent[Y] + (near - j) * dy + (i - middle) * dx
                if 0 <= x < width and 0 <= y < height:
                    for channel in range(3):
                        view[i, j, channel] = grid[x, y, channel]
                else:
                    view[i, j, TYPE], view[i, j, COLOUR] = WALL, GREY
                clear[i] = view[i, j, TYPE] != WALL and view[i, j, STATE] == OPEN
            # Light leaves a clear cell sideways, onwards and diagonally: one sweep each way.
            for first, last, side in ((0, VIEW - 1, 1), (VIEW - 1, 0, -1)):
                for i in range(first, last, side):
                    if lit[i, j] and clear[i]:
                        lit[i + side, j] = True
                        if j > 0:
                            lit[i, j - 1] = lit[i + side, j - 1] = True
            for i in range(VIEW):
                if not lit[i, j]:
                    for channel in range(3):
                        view[i, j, channel] = 0
        holding = agent[HELD] != NOTHING
        view[middle, near, TYPE] = KEY if holding else EMPTY
        view[middle, near, COLOUR] = agent[HELD] if holding else 0
    return views
