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
        self.maps = np.array([record.grid for record in records])
        self.starts = np.zeros((len(records), 5), np.int64)
        self.starts[:, :HELD] = np.array([record.pose for record in records])
        self.starts[:, HELD] = NOTHING
        self.step_limit = step_limit
        self.grids = np.zeros((size, *self.maps.shape[1:]), np.uint8)
        self.agents = np.zeros((size, 5), np.int64)

    def reset(self, slots: np.ndarray, records: np.ndarray) -> np.ndarray:
        self.grids[slots] = self.maps[records]
        self.agents[slots] = self.starts[records]
        return _views(self.grids, self.agents, slots)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        return _step(self.grids, self.agents, slots, actions, self.step_limit)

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
        entered = act(grids[slot], agent, actions[row])
        if entered == GOAL:
            rewards[row] = goal_reward(agent[STEPS], step_limit)
        terminated[row] = entered in (GOAL, LAVA)
        truncated[row] = agent[STEPS] >= step_limit
    return _views(grids, agents, slots), rewards, terminated, truncated


@njit(cache=True)
def act(grid: np.ndarray, agent: np.ndarray, action: int) -> int:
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
def _views(grids: np.ndarray, agents: np.ndarray, slots: np.ndarray) -> np.ndarray:
    views = np.empty((len(slots), VIEW * VIEW * 3), np.uint8)
    for row in range(len(slots)):
        observe(grids[slots[row]], agents[slots[row]], views[row])
    return views.reshape(len(slots), VIEW, VIEW, 3)


@njit(cache=True)
def observe(grid: np.ndarray, agent: np.ndarray, view: np.ndarray) -> None:
    """Write an agent's view, flat. The agent stands at the middle of the last row and looks towards row 0."""
    middle, near, dx, dy = VIEW // 2, VIEW - 1, DX[agent[DIRECTION]], DY[agent[DIRECTION]]
    lit, whole_row = 1 << middle, (1 << VIEW) - 1  # a bit for each cell of a row
    for place in range(VIEW * VIEW * 3):
        view[place] = 0  # MiniGrid's "unseen"
    for j in range(near, -1, -1):
        left_x, left_y, clear = agent[X] + (near - j) * dx + middle * dy, agent[Y] + (near - j) * dy - middle * dx, 0
        for i in range(VIEW):
            x, y = left_x - i * dy, left_y + i * dx
            if 0 <= x < grid.shape[0] and 0 <= y < grid.shape[1]:
                clear |= ((grid[x, y, TYPE] != WALL) & (grid[x, y, STATE] == OPEN)) << i
        # Light leaves a clear cell sideways, onwards and diagonally.
        for _ in range(VIEW - 1):
            lit |= ((lit & clear) << 1 | (lit & clear) >> 1) & whole_row
        for i in range(VIEW):
            x, y, place = left_x - i * dy, left_y + i * dx, 3 * (VIEW * i + j)
            if lit >> i & 1 and 0 <= x < grid.shape[0] and 0 <= y < grid.shape[1]:
                for channel in range(3):
                    view[place + channel] = grid[x, y, channel]
            elif lit >> i & 1:
                view[place + TYPE], view[place + COLOUR] = WALL, GREY
        lit = (lit & clear | (lit & clear) << 1 | (lit & clear) >> 1) & whole_row
        if not lit:
            break
    holding, place = agent[HELD] != NOTHING, 3 * (VIEW * middle + near)
    view[place + TYPE], view[place + COLOUR] = (KEY, agent[HELD]) if holding else (EMPTY, 0)
