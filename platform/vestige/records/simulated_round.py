"""A round of training episodes on the simulator, in which the policy is asked about each distinct view only once.

All chance is drawn beforehand, so the slots need not keep in step. Each plays on until it meets a view that the policy
has not answered yet, and those views are then asked about together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from vestige.records.simulator import GOAL, LAVA, STEPS, Simulator, act, goal_reward, observe
from vestige.records.tasks import VIEW

WORDS = -(-VIEW * VIEW * 3 // 8)  # a view is hashed and compared eight bytes at a time


class Round(NamedTuple):
    """Each column has the shape (slots, steps)."""

    playing: np.ndarray  # the number of the record
    seen: np.ndarray
    actions: np.ndarray
    reached: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


def play(
    simulator: Simulator,
    playing: np.ndarray,
    logits_of: Callable[[np.ndarray], np.ndarray],
    allowed: np.ndarray,
    noise: np.ndarray,
    following: np.ndarray,
) -> tuple[Round, np.ndarray]:
    """The round, and the views that its `seen` and `reached` number. `playing` is brought up to date.

    The action at a step is the one among `allowed` whose logit plus `noise` is highest. If an episode ends there, the
    next is on the record that `following` names.
    """
    slots, length = following.shape
    words = np.zeros((2 * following.size + slots + 1, WORDS), np.uint64)
    cells, table = words.view(np.uint8), np.zeros(2 ** len(words).bit_length(), np.int32)
    kinds = int, int, int, int, float, bool, bool
    columns, logits = [np.empty((slots, length), kind) for kind in kinds], np.empty((len(words), len(allowed)), "f4")
    world = simulator.grids, simulator.agents, simulator.maps, simulator.starts, simulator.step_limit
    now, done, answered = np.full(slots, -1), np.zeros(slots, int), 0
    state = playing, now, done, words, cells, table, logits, allowed, noise, following
    while (count := _advance(*world, *state, answered, *columns)) > answered:
        logits[answered:count] = logits_of(_views(cells[answered:count]))
        answered = count
    return Round(*columns), _views(cells[:count])


def _views(cells: np.ndarray) -> np.ndarray:
    return cells[:, : VIEW * VIEW * 3].reshape(-1, VIEW, VIEW, 3)


@njit(cache=True)
def _advance(
    grids: np.ndarray,
    agents: np.ndarray,
    maps: np.ndarray,
    starts: np.ndarray,
    step_limit: int,
    playing: np.ndarray,
    now: np.ndarray,
    done: np.ndarray,
    words: np.ndarray,
    cells: np.ndarray,
    table: np.ndarray,
    logits: np.ndarray,
    allowed: np.ndarray,
    noise: np.ndarray,
    following: np.ndarray,
    answered: int,
    played: np.ndarray,
    seen: np.ndarray,
    actions: np.ndarray,
    reached: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> int:
    """Play as far as the first `answered` views allow, and count the views. `now` is −1 before an episode's first."""
    count = answered
    for slot in range(len(now)):
        grid, agent = grids[slot], agents[slot]
        while done[slot] < following.shape[1] and now[slot] < answered:
            step, stepping = done[slot], now[slot] >= 0
            if stepping:
                view, best = now[slot], 0
                for one in range(1, len(allowed)):
                    if logits[view, one] + noise[slot, step, one] > logits[view, best] + noise[slot, step, best]:
                        best = one
                agent[STEPS] += 1
                entered = act(grid, agent, allowed[best])
                played[slot, step], seen[slot, step], actions[slot, step] = playing[slot], view, best
                rewards[slot, step] = goal_reward(agent[STEPS], step_limit) if entered == GOAL else 0.0
                terminated[slot, step], truncated[slot, step] = entered in (GOAL, LAVA), agent[STEPS] >= step_limit
            observe(grid, agent, cells[count])
            now[slot] = _number(words, table, count)
            count += now[slot] == count
            if stepping:
                reached[slot, step], done[slot] = now[slot], step + 1
                if terminated[slot, step] or truncated[slot, step]:
                    playing[slot], now[slot] = following[slot, step], -1
                    _copy(maps[playing[slot]].ravel(), grid.ravel())
                    _copy(starts[playing[slot]], agent)
    return count


@njit(cache=True)
def _number(words: np.ndarray, table: np.ndarray, new: int) -> int:
    """The number of the earlier view that equals the `new` one, or else its own, through a hash table."""
    digest = np.uint64(0)
    for place in range(WORDS):
        digest = (digest ^ words[new, place] ^ digest >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    slot = np.int64(digest >> np.uint64(32)) & (len(table) - 1)
    while table[slot]:
        difference = np.uint64(0)
        for place in range(WORDS):
            difference |= words[table[slot] - 1, place] ^ words[new, place]
        if not difference:
            return table[slot] - 1
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = new + 1
    return new


@njit(cache=True)
def _copy(source: np.ndarray, into: np.ndarray) -> None:
    for place in range(len(into)):  # an assignment to a slice takes seconds to compile
        into[place] = source[place]
