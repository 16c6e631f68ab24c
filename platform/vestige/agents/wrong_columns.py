"""Look for columns in the wrong order or scale. An agent that is fed wrongly would seem to have no leak."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations

import numpy as np

from vestige.agents.agent import Agent
from vestige.agents.on_log import action_errors, ask_log, best_actions
from vestige.records.trajectories import Trajectories

STEPS, MOST_COLUMNS, MOST_WITH_MEMORY, MOST_MOVED = 1000, 64, 12, 24
GAIN, SURE = 0.25, 5  # a change must remove this share of the error, by so many standard errors
UNRELATED = 0.3  # and leave less than this share of the error between unrelated steps, which no untrained agent does


def wrong_columns(agent: Agent, members: Trajectories, names: Mapping[str, Sequence[str]]) -> str | None:
    """What to tell the user, if some change to the columns makes the agent follow its own log clearly better."""
    some = members[: np.searchsorted(members.lengths.cumsum(), STEPS) + 1]
    seen, logged = some.steps("observations"), some.steps("actions")
    most = MOST_COLUMNS if agent.initial_state(1) is None else MOST_WITH_MEMORY

    def acts(observations: np.ndarray) -> np.ndarray:
        return best_actions(agent, ask_log(agent, some, observations))

    def changes(chosen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        for role, rows in ("observation", seen), ("action", chosen):
            for how, order in _orders(names[role]) if 1 < rows.shape[1] <= most else ():
                advice = f"if {how}. Give the order of training with --column {role}=..."
                yield advice, rows[:, np.argsort(order)] if role == "action" else acts(rows[:, order])
        if (seen % 1).any():
            standardised = (seen - seen.mean(0)) / (seen.std(0) + 1e-6)
            yield "if the observations are standardised. Give the log as the agent got it.", acts(standardised)

    before, gains = action_errors(chosen := acts(seen), logged, agent.action_space), dict[float, str]()
    unrelated = action_errors(np.random.default_rng(0).permutation(logged), logged, agent.action_space)
    for how, actions in changes(chosen):
        gain = before - action_errors(actions, logged, agent.action_space)
        clear = gain.mean() > max(GAIN * before.mean(), SURE * gain.std() / np.sqrt(len(gain)))
        if clear and (before - gain).mean() < UNRELATED * unrelated.mean():
            gains.setdefault(gain.mean(), how)
    return (
        f"The agent is probably fed wrongly: it follows its own log much better {gains[max(gains)]}" if gains else None
    )


def _orders(names: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    places = list(range(len(names)))
    for one, other in combinations(places, 2):
        order = [{one: other, other: one}.get(place, place) for place in places]
        yield f"{names[one]} and {names[other]} change places", order
    for start in places[1:]:
        yield f"the columns from {names[start]} on come first", places[start:] + places[:start]
    for one, target in permutations(places[: len(places) * (len(places) <= MOST_MOVED)], 2):
        (order := places[:one] + places[one + 1 :]).insert(target, one)
        yield f"{names[one]} is column {target + 1}", order
