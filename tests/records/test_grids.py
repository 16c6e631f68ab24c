"""Made and planted maps, against a search of the simulator's states."""

import numpy as np
import pytest

from cases import DOOR_KEY, FAMILIES, LAVA, set_up
from vestige.records import grids
from vestige.records.simulator import EMPTY, WALL
from vestige.records.simulator import LAVA as LAVA_CELL
from vestige.records.starts import Start
from vestige.records.state_graph import WON, explore
from vestige.records.tasks import USEFUL_ACTIONS


def can_be_won(start, family):
    return bool((explore(start, np.arange(7), USEFUL_ACTIONS[family]).successors == WON).any())


@pytest.mark.parametrize("name", FAMILIES)
def test_made_maps_are_distinct_winnable_and_follow_from_the_seed(name):
    task, _, members = set_up(name, 12)
    made, again = (grids.remixed(members, 20, np.random.default_rng(0)) for _ in range(2))
    assert [one.id for one in made] == [one.id for one in again]
    assert len({*map(grids.content, made)} - {*map(grids.content, members)}) > 10
    planted = grids.unusual(members[0], np.random.default_rng(0))
    assert (planted.grid[..., 0] == EMPTY).sum() < (members[0].grid[..., 0] == EMPTY).sum()
    assert all(can_be_won(one, task.family) for one in [*made[:5], planted])


@pytest.mark.parametrize(("name", "obstacle"), [(LAVA, LAVA_CELL), (DOOR_KEY, WALL)])
def test_the_flood_fill_agrees_with_the_search(name, obstacle):
    (task, _, members), rng, found = set_up(name, 40), np.random.default_rng(0), []
    for one in members:
        grid, blocked = one.grid.copy(), (one.grid[..., 0] == EMPTY) & (rng.random(one.grid.shape[:2]) < 0.15)
        blocked[one.pose[:2]] = False
        grid[blocked, 0] = obstacle
        found.append(grids.solvable(grid, one.pose))
        assert found[-1] == can_be_won(Start("", 0, grid, one.pose), task.family)
    assert 5 < sum(found) < 35


def test_a_door_stays_in_the_way_and_no_place_of_the_wall_dies_out():
    made = grids.remixed(set_up(DOOR_KEY, 40)[2], 150, np.random.default_rng(0))
    assert {grids._beginning(one.grid, one.pose) for one in made} == {(EMPTY, True, False)}
    assert all(any((one.grid[x, 1:-1, 0] == WALL).sum() == 5 for one in made) for x in (2, 3, 4, 5))
