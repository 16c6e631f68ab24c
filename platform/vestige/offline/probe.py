"""The jobs that question an agent. None of them is told which trajectories are forgotten."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vestige.offline.shards import Ensemble, agreed, members
from vestige.offline.tasks import Task
from vestige.offline.trajectories import Trajectory, identify, states_of
from vestige.store import Entry, content_key

# Raise this when a change makes the same agent and trajectories give other signals.
PROBE_VERSION = 1
SIGNAL = "signal/"


@dataclass(frozen=True, eq=False)
class CriticFit:
    trajectories: Sequence[Trajectory]
    hidden: list[int]
    choices: int
    steps: int
    seed: int
    label: str = "ORL-Auditor's critic"

    @cached_property
    def key(self) -> str:
        how = {"hidden": self.hidden, "choices": self.choices, "steps": self.steps, "seed": self.seed}
        return content_key("probes", version=PROBE_VERSION, orl_critic=identify(self.trajectories), **how)

    def run(self) -> Iterator[Entry]:
        from vestige.offline import orl_critic

        return orl_critic.fit(self.trajectories, self.hidden, self.choices, self.steps, self.seed)


@dataclass(frozen=True, eq=False)
class Probe:
    """An agent's signals and ORL-Auditor's fingerprint; and TrajAuditor's, if there is a `judge` to value actions."""

    label: str
    agent: Entry
    pool: Sequence[Trajectory]
    orl_critic: tuple[str, Entry]
    seed: int
    judge: Entry | None = None
    draws: int = 0
    noise: float = 0

    @cached_property
    def key(self) -> str:
        return content_key(
            "probes",
            version=PROBE_VERSION,
            agent=self.agent.facts["sha256"],
            pool=identify(self.pool),
            orl_critic=self.orl_critic[0],
            seed=self.seed,
            trajauditor=self.judge and [self.judge.facts["sha256"], self.draws, self.noise],
        )

    def run(self) -> Iterator[Entry]:
        from vestige.offline import agents, orl_critic, signals

        each = [signals.membership_signals(agents.unpack(one, self.seed), self.pool) for one in members(self.agent)]
        found = {name: np.mean([own[name] for own, _ in each], 0) for name in each[0][0]}
        actions = agreed([own for _, own in each])
        states = states_of(self.pool)
        arrays = {SIGNAL + name: values for name, values in found.items()}
        arrays["orl-auditor"] = orl_critic.values(self.orl_critic[1], states, actions)[None]
        if self.judge:
            judges = [*map(agents.unpack, members(self.judge))]
            rng, scale = np.random.default_rng(self.seed), self.noise * states.std(0)
            draws = (rng.normal(0, scale, states.shape) for _ in range(self.draws))  # the same for every agent
            arrays["trajauditor"] = np.mean(
                [[signals.perturbed_values(judge, states, actions, one) for judge in judges] for one in draws], 1
            )
        yield Entry(
            arrays, {"signals": list(found), "saw": sorted({*self.agent.facts["saw"], *(one.id for one in self.pool)})}
        )


def signals_in(entry: Entry) -> dict[str, np.ndarray]:
    return {name: entry.arrays[SIGNAL + name] for name in entry.facts["signals"]}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The return in the real environment, from the same starts for every agent."""

    label: str
    agent: Entry
    task: Task
    episodes: int
    seed: int

    @cached_property
    def key(self) -> str:
        where = {"task": self.task.spec.id, "limit": self.task.step_limit, "episodes": self.episodes, "seed": self.seed}
        return content_key("probes", version=PROBE_VERSION, returns_of=self.agent.facts["sha256"], **where)

    def run(self) -> Iterator[Entry]:
        from vestige.offline import agents, signals

        agent = Ensemble([agents.unpack(one, self.seed) for one in members(self.agent)])
        seeds = np.random.default_rng(self.seed).integers(2**63, size=self.episodes).tolist()
        played = self.task.play(lambda observations, _: signals.finite(agent.predict(observations)), seeds)
        discounted = [one.rewards @ agent.agents[0].gamma ** np.arange(len(one)) for one in played]
        yield Entry({"plain": np.array([one.total_reward for one in played]), "discounted": np.array(discounted)}, {})
