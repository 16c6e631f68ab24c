"""The compiled simulator against MiniGrid itself, step for step."""

from collections import Counter, deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from minigrid.core.actions import Actions
from minigrid.core.constants import DIR_TO_VEC

from cases import DOOR_KEY, FAMILIES, LAVA, MULTI_ROOM
from vestige.records.simulator import Simulator
from vestige.records.starts import read_start
from vestige.records.tasks import online_task

TASKS = [
    *FAMILIES,
    "vestige/MultiRoom-N2-S10-v0",
    "vestige/FourRooms-S13-v0",
    "MiniGrid-MultiRoom-N6-v0",
    "MiniGrid-DoorKey-5x5-v0",
    "MiniGrid-LavaCrossingS11N5-v0",
    "MiniGrid-SimpleCrossingS9N2-v0",
]
SLOT = np.array([1])


def guided_action(core, destination):
    """The next step of a shortest way to the key, if a door is locked, and then to the destination."""
    locked = any(cell and cell.type == "door" and cell.is_locked for cell in core.grid.grid)
    wanted = "key" if locked and not core.carrying else destination
    ahead = core.grid.get(*core.front_pos)
    if ahead and ahead.type == wanted == "key":
        return Actions.pickup
    start = (*map(int, core.agent_pos), int(core.agent_dir))
    queue, seen = deque([(start, None)]), {start}
    while queue:
        (x, y, direction), first = queue.popleft()
        front = (x + DIR_TO_VEC[direction][0], y + DIR_TO_VEC[direction][1])
        cell = core.grid.get(*front)
        forward = Actions.toggle if cell and cell.type == "door" and not cell.is_open else Actions.forward
        if cell and cell.type == wanted:
            return forward if first is None else first
        moves = [((x, y, (direction + 3) % 4), Actions.left), ((x, y, (direction + 1) % 4), Actions.right)]
        if cell is None or cell.type == "door":
            moves.append(((*front, direction), forward))
        for state, action in moves:
            if state not in seen:
                seen.add(state)
                queue.append((state, action if first is None else first))
    return Actions.done


def play_both(name, seed, noise, destination="goal", step_limit=120):
    """Assert that one episode is equal in both, and count what happened in it."""
    task = online_task(name, step_limit)
    env, rng, events = task.make(), np.random.default_rng(seed), Counter()
    core = env.unwrapped
    simulator = Simulator([read_start(env, seed + 1), read_start(env, seed)], 3, task.step_limit)
    np.testing.assert_array_equal(simulator.reset(SLOT, np.array([1]))[0], env.reset(seed=seed)[0])
    while True:
        action = rng.integers(7) if rng.random() < noise else int(guided_action(core, destination))
        ahead, held = core.grid.get(*core.front_pos), core.carrying
        state = ahead.encode()[2] if ahead and ahead.type == "door" else None
        real = env.step(action)[:4]
        for ours, theirs in zip(simulator.step(SLOT, np.array([action])), real, strict=True):
            np.testing.assert_array_equal(ours[0], theirs)
        if action == Actions.toggle and state is not None:
            events[f"door {state} to {ahead.encode()[2]}"] += 1
        if held is not core.carrying:
            events["drop" if held else "pick up"] += 1
        _, reward, terminated, truncated = real
        if terminated or truncated:
            return events + Counter(["goal" if reward else "lava" if terminated else "time-out"])


@pytest.mark.parametrize("name", TASKS)
@given(
    seed=st.integers(0, 2**31),
    noise=st.sampled_from([0, 0.3, 0.7, 1]),
    destination=st.sampled_from(["goal", "goal", "lava"]),
    step_limit=st.integers(1, 60),
)
def test_equals_minigrid(name, seed, noise, destination, step_limit):
    play_both(name, seed, noise, destination, step_limit)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (DOOR_KEY, {"pick up", "drop", "door 2 to 0", "door 0 to 1", "door 1 to 0", "goal"}),
        ("MiniGrid-DoorKey-5x5-v0", {"door 2 to 2"}),
        (MULTI_ROOM, {"door 1 to 0", "door 0 to 1", "goal"}),
        (LAVA, {"lava", "goal"}),
        ("MiniGrid-FourRooms-v0", {"goal", "time-out"}),
    ],
)
def test_the_comparison_reaches_every_rule(name, expected):
    events = sum((play_both(name, seed, noise=0.4 + seed % 3 * 0.25) for seed in range(18)), Counter())
    assert expected <= set(events)


def test_a_goal_on_the_last_step_both_terminates_and_truncates():
    limit = next(limit for limit in range(1, 40) if play_both(LAVA, 0, 0, step_limit=limit)["goal"])
    assert play_both(LAVA, 0, 0, step_limit=limit - 1)["time-out"]


def test_a_reset_restores_the_key_and_leaves_other_slots_alone():
    task = online_task(DOOR_KEY)
    record = read_start(task.make(), 0)
    simulator, slots, rng = Simulator([record], 2, 1000), np.arange(2), np.random.default_rng(0)
    first = simulator.reset(slots, np.zeros(2, int))
    while (simulator.grids == record.grid).all(axis=(1, 2, 3)).any():
        simulator.step(slots, rng.integers(4, size=2))
    np.testing.assert_array_equal(simulator.reset(slots[:1], np.zeros(1, int))[0], first[0])
    assert (simulator.grids[0] == record.grid).all()
    assert (simulator.grids[1] != record.grid).any()
