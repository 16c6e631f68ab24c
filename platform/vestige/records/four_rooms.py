"""FourRooms as the CriticAttack authors' code has it. MiniGrid's own class fixes the size and draws the doors."""

from typing import Any

from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Goal
from minigrid.minigrid_env import MiniGridEnv

SIDE, MIDDLE = 13, 6
DOORWAYS = (MIDDLE, 3), (MIDDLE, 9), (3, MIDDLE), (9, MIDDLE)


class FixedFourRooms(MiniGridEnv):
    """The walls, the doorways and the goal never change, so two maps differ only in the agent's start."""

    def __init__(self, max_steps: int = 3000, **kwargs: Any) -> None:
        super().__init__(MissionSpace(lambda: "reach the goal"), grid_size=SIDE, max_steps=max_steps, **kwargs)

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        self.grid.vert_wall(MIDDLE, 0)
        self.grid.horz_wall(0, MIDDLE)
        for x, y in DOORWAYS:
            self.grid.set(x, y, None)
        self.put_obj(Goal(), width - 2, height - 2)
        self.place_agent()
