"""Whether a study's agents learned enough for its attacks to mean anything."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from vestige.agents.agent import RandomAgent
from vestige.agents.rollouts import roll_out
from vestige.runtime.store import Entry
from vestige.workflows.study.plan import Plan
from vestige_analysis.signals import Signals

RANDOM_EPISODES = 200


def incompetent(plan: Plan, agents: Mapping[str, Entry], signals: list[Signals]) -> list[str]:
    """The agents that missed the criterion.

    A defence may cost some return and still leave an agent worth attacking. So where the frames are fixed, it is
    enough to get halfway from an untrained agent's return to the criterion.
    """
    recipe = plan.config.recipe

    @cache
    def at_random() -> np.ndarray:
        """On each record of the pool. Under a long step limit, a random walk often finds the goal."""
        agent, rng = RandomAgent(plan.task.action_space, plan.config.seed), np.random.default_rng(plan.config.seed)
        return roll_out(agent, plan.pool, math.ceil(RANDOM_EPISODES / len(plan.pool)), rng)["returns"].mean(1)

    def competent(agent: Entry, seen: Signals, member: np.ndarray) -> bool:
        curve, criterion = agent.arrays["curve"], recipe.target_return
        if criterion is None or recipe.min_frames < recipe.max_frames or not len(curve):
            return bool(agent.facts["learned"])
        # In MiniGrid the lucky episodes are the first to end, so the curve starts too high.
        first = at_random()[member].mean() if plan.task.minigrid else curve[0, 1]
        return seen.returns[member].mean() >= min(criterion, (first + criterion) / 2)

    judged = map(competent, agents.values(), signals, plan.member)
    return [label for label, learned in zip(agents, judged, strict=True) if not learned]


def unfit(plan: Plan, agents: Mapping[str, Entry], signals: list[Signals]) -> str | None:
    """Why finding no leak would show nothing."""
    if plan.config.recipe.target_return is None:
        return "This task names no return that counts as learning it. Set recipe.target_return."
    failed = incompetent(plan, agents, signals)
    if not failed:
        return None
    who = " and ".join(failed).capitalize() if len(failed) < 3 else f"{len(failed)} of the {len(agents)} agents"
    advice = "weaken the defence" if plan.twin else "change the recipe"
    finding = f"{who} never learned the task, so a failed attack says nothing about a trained agent"
    return f"{finding}. Raise recipe.max_frames, or {advice}."
