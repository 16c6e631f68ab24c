"""Whether a study's agents learned enough for its attacks to mean anything."""

from collections.abc import Mapping

import numpy as np

from vestige.runtime.store import Entry
from vestige.workflows.study.plan import Plan
from vestige_analysis.signals import Signals


def incompetent(plan: Plan, agents: Mapping[str, Entry], signals: list[Signals]) -> list[str]:
    """The agents that missed the criterion.

    A defence may cost some return and still leave an agent worth attacking. So where the frames are fixed, it is
    enough to get halfway from the first return to the criterion.
    """
    recipe = plan.config.recipe

    def competent(agent: Entry, seen: Signals, member: np.ndarray) -> bool:
        curve, criterion = agent.arrays["curve"], recipe.target_return
        if criterion is None or recipe.min_frames < recipe.max_frames or not len(curve):
            return bool(agent.facts["learned"])
        first = 0 if plan.task.minigrid else curve[0, 1]  # in MiniGrid the lucky episodes are the first to end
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
