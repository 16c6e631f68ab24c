"""The return of a stored offline agent in a real environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vestige.agents.d3rlpy.acting import acting
from vestige.agents.d3rlpy.ensemble import MEMBERS, members
from vestige.agents.rollouts import log_episodes
from vestige.records.tasks import OWN, Task
from vestige.runtime.jobs import Job
from vestige.runtime.keys import PROBE_VERSION, content_key
from vestige.runtime.store import Entry


def returns_job(label: str, agent: Entry, task: Task, episodes: int, seed: int, best: float = 0) -> Job:
    """The return in the real environment, from the same starts for every agent. A transformer plays for the `best`."""

    def run() -> Iterator[Entry]:
        player = _acting(agent, seed, True, best)
        played = log_episodes(player, task, np.random.default_rng(seed).integers(2**63, size=episodes).tolist())
        discounted = [episode.rewards @ player.agents[0].gamma ** np.arange(len(episode)) for episode in played]
        yield Entry(
            {"plain": np.array([episode.total_reward for episode in played]), "discounted": np.array(discounted)}, {}
        )

    where = {
        "task": task.name if task.spec.id == OWN else task.spec.id,
        "limit": task.step_limit,
        "episodes": episodes,
        "seed": seed,
    }
    first = agent.facts.get(MEMBERS, [agent.facts])[0]
    where |= {"target": best} if "context_size" in first["d3rlpy"]["config"]["params"] else {}
    return Job(label, content_key("probes", PROBE_VERSION, returns_of=agent.facts["sha256"], **where), run)


def _acting(agent: Entry, seed: int, actions_only: bool = False, target_return: float = 0) -> Any:
    from vestige.agents.d3rlpy.algos import unpack

    return acting([unpack(one, seed) for one in members(agent)], actions_only, target_return)
