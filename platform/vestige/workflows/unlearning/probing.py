"""The jobs that question an unlearning study's agents. None of them is told which trajectories are forgotten.

Their imports are inside them, so that only workers pay for d3rlpy and PyTorch.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vestige.agents.agent import Arrays
from vestige.agents.d3rlpy.acting import acting
from vestige.agents.d3rlpy.ensemble import MEMBERS, agreed, members
from vestige.probes.logged import step_answers
from vestige.probes.own_signals import logged_signals
from vestige.probes.rollouts import log_episodes
from vestige.records.logs.dataset import Dataset
from vestige.records.tasks import OWN, Task
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Job
from vestige.runtime.plugins import Plugin
from vestige.runtime.store import Entry, content_key
from vestige.workflows.unlearning.plan import Plan, Stream

# Raise this when a change makes the same agent and trajectories give other signals.
PROBE_VERSION = 1
SIGNAL = "signal/"
Stored = tuple[str, Entry]  # with its key


def critic_job(trajectories: Trajectories, hidden: list[int], choices: int, steps: int, seed: int) -> Job:
    def run() -> Iterator[Entry]:
        from vestige.probes import orl_critic

        return orl_critic.fit(trajectories, hidden, choices, steps, seed)

    how = {"orl_critic": trajectories.identity, "hidden": hidden, "choices": choices, "steps": steps, "seed": seed}
    return Job("ORL-Auditor's critic", content_key("probes", PROBE_VERSION, **how), run)


def probe_job(label: str, agent: Entry, plan: Plan, pool: Trajectories, critic: Stored, judge: Entry | None) -> Job:
    """An agent's signals and ORL-Auditor's fingerprint; and TrajAuditor's, if there is a `judge` to value actions."""
    settings, seed = plan.config.trajauditor, plan.seed(Stream.PROBES)

    def run() -> Iterator[Entry]:
        from vestige.agents.d3rlpy.algos import unpack
        from vestige.probes import fits, orl_critic

        each, chosen = zip(*(fits.fits(unpack(one, seed), pool) for one in members(agent)), strict=True)
        states, actions = pool.steps("observations"), agreed(chosen)
        arrays = {SIGNAL + name: np.mean([own[name] for own in each], 0) for name in each[0]}
        arrays["orl-auditor"] = orl_critic.values(critic[1], states, actions)[None]
        if judge:
            judges = [*map(unpack, members(judge))]
            rng, scale = np.random.default_rng(seed), settings.noise * states.std(0)
            draws = (rng.normal(0, scale, states.shape) for _ in range(settings.draws))  # the same for every agent
            values = [[fits.perturbed_values(one, states, actions, draw) for one in judges] for draw in draws]
            arrays["trajauditor"] = np.mean(values, 1)
        yield Entry(arrays, {"signals": list(each[0]), "saw": sorted({*agent.facts["saw"], *pool.ids})})

    how = {"agent": agent.facts["sha256"], "pool": pool.identity, "orl_critic": critic[0], "seed": seed}
    how["trajauditor"] = judge and [judge.facts["sha256"], settings.draws, settings.noise]
    return Job(label, content_key("probes", PROBE_VERSION, **how), run)


def fits_in(probe: Entry) -> Arrays:
    return {name: probe.arrays[SIGNAL + name] for name in probe.facts["signals"]}


def answers_job(label: str, agent: Entry, pool: Trajectories, seed: int, choices: int) -> Job:
    """What it answers at every step, which only attacks other than the calibrated one read."""

    def run() -> Iterator[Entry]:
        saw = sorted({*agent.facts["saw"], *pool.ids})
        yield Entry(step_answers(_acting(agent, seed), pool, choices), {"saw": saw})

    how = {"answers_of": agent.facts["sha256"], "pool": pool.identity, "seed": seed}
    return Job(label, content_key("probes", PROBE_VERSION, **how), run)


def own_signals_job(label: str, agent: Entry, pool: Trajectories, signals: list[Plugin]) -> Job:
    def run() -> Iterator[Entry]:
        from vestige.agents.d3rlpy.algos import unpack
        from vestige.agents.formats.d3 import of_model
        from vestige.agents.model import Hints

        asked = of_model(*map(unpack, members(agent))).fit_log(Dataset("log", [*pool]), Hints(target_return=0))
        yield Entry(logged_signals(signals, asked, pool), {"saw": sorted({*agent.facts["saw"], *pool.ids})})

    how = {"own_signals": {one.name: one.identity for one in signals}, "pool": pool.identity}
    return Job(label, content_key("probes", PROBE_VERSION, agent=agent.facts["sha256"], **how), run)


def returns_job(label: str, agent: Entry, task: Task, episodes: int, seed: int, best: float = 0) -> Job:
    """The return in the real environment, from the same starts for every agent. A transformer plays for the `best`."""

    def run() -> Iterator[Entry]:
        player = _acting(agent, seed, True, best)
        played = log_episodes(player, task, np.random.default_rng(seed).integers(2**63, size=episodes).tolist())
        discounted = [one.rewards @ player.agents[0].gamma ** np.arange(len(one)) for one in played]
        yield Entry({"plain": np.array([one.total_reward for one in played]), "discounted": np.array(discounted)}, {})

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
