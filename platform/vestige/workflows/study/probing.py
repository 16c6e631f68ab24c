"""The jobs that probe one of a study's agents. None is told which records are members."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from vestige.agents.agent import Arrays
from vestige.agents.ppo.recipes import WEIGHTS, Recipe
from vestige.probes.own_signals import played_signals
from vestige.probes.played import probe_starts
from vestige.probes.rollouts import roll_out
from vestige.records.starts import Starts
from vestige.records.tasks import Task
from vestige.runtime.jobs import Job
from vestige.runtime.store import Entry, content_key
from vestige.training.ppo.defence import Defence
from vestige.workflows.study.plan import Plan
from vestige_analysis.errors import UserError

if TYPE_CHECKING:
    from vestige.agents.ppo.agent import PPOAgent

# Raise this when a change makes the same agent and records give other signals.
PROBE_VERSION = 1
QUERIES, MAX_GRADIENTS = 32, 500_000_000

Mode = Literal["once", "repeated", "returns"]  # ask for each value once or QUERIES times, or keep only the returns


@dataclass(frozen=True)
class Questioned:
    """A stored agent as its defence releases it."""

    entry: Entry
    digest: str
    task: Task
    recipe: Recipe
    defence: Defence

    @classmethod
    def of(cls, entry: Entry, plan: Plan) -> Self:
        digest = hashlib.sha256(b"".join(array.tobytes() for array in weights_of(entry).values())).hexdigest()
        return cls(entry, digest, plan.task, plan.recipe, plan.defence)

    def facts(self, repeated: bool = False) -> dict[str, Any]:
        """Its part in a store key."""
        noise = self.defence.release_facts()
        how = {"task": self.task.name, "step_limit": self.task.step_limit, "recipe": self.recipe.identity}
        return how | {"weights": self.digest} | (noise and noise | {"queries": QUERIES if repeated else 1})

    def agent(self, repeated: bool = False) -> tuple["PPOAgent", np.random.Generator]:
        from vestige.agents.ppo.agent import PPOAgent  # only workers pay for importing RLlib
        from vestige.agents.ppo.module import ActorCritic

        module, rng = ActorCritic.create(self.task, self.recipe), np.random.default_rng(int(self.digest, 16))
        module.set_state(weights_of(self.entry))
        noise = rng.spawn(1)[0]  # apart from the actions' stream, so that both kinds of probe see the same episodes

        def release(values: np.ndarray) -> np.ndarray:
            if not (repeated and self.defence.release_facts()):
                return self.defence.values(values, noise)
            return commonest(self.defence.values(np.repeat(values[:, None], QUERIES, axis=1), noise))

        return PPOAgent(module, release), rng

    def job(self, label: str, starts: Starts, probe: Callable[..., Arrays], repeated: bool = False, **how: Any) -> Job:
        """`probe` takes the agent and a generator."""

        def run() -> Iterator[Entry]:
            yield Entry(probe(*self.agent(repeated)), {})

        return Job(
            label, content_key("probes", PROBE_VERSION, **self.facts(repeated), records=starts.identity, **how), run
        )


def probe_job(label: str, asked: Questioned, starts: Starts, rollouts: int, mode: Mode = "once") -> Job:
    def probe(agent: "PPOAgent", rng: np.random.Generator) -> Arrays:
        if mode == "returns":
            return {"returns": roll_out(agent, starts, rollouts, rng)["returns"]}
        return probe_starts(agent, starts, rollouts, rng)

    return asked.job(label, starts, probe, mode == "repeated", rollouts=rollouts, returns_only=mode == "returns")


def own_signals_job(label: str, asked: Questioned, plan: Plan) -> Job:
    signals, pool, rollouts = plan.signals, plan.pool, plan.config.rollouts
    how: dict[str, Any] = {"own_signals": {one.name: one.identity for one in signals}, "rollouts": rollouts}
    return asked.job(label, pool, lambda agent, rng: played_signals(signals, agent, pool, rollouts, rng), **how)


def thorough_job(label: str, asked: Questioned, plan: Plan) -> Job:
    """The answers at every state of a map, and what the weights show if an attack reads those."""
    pool, reading = plan.pool, [attack for attack in plan.attacks if attack.needs == "weights"]
    white_box, with_gradients = bool(reading), any(attack.own for attack in reading)
    if (
        with_gradients
        and len(plan.specs) * len(pool) * sum(map(np.size, weights_of(asked.entry).values())) > MAX_GRADIENTS
    ):
        raise UserError(
            f"an attack that needs weights gets a gradient for each agent and record, and here those hold more than "
            f"{MAX_GRADIENTS:,} numbers. Use fewer agents or records, or a smaller network"
        )

    def probe(agent: "PPOAgent", rng: np.random.Generator) -> Arrays:
        from vestige.probes import queries
        from vestige.probes.white_box import white_box_signals

        visits = queries.on_maps(agent, pool) if pool.task.family else queries.in_rollouts(agent, pool, rng)
        found = queries.query_answers(agent, visits) if pool.task.family else {}
        return found | (white_box_signals(agent.module, visits, len(pool), with_gradients) if white_box else {})

    return asked.job(label, pool, probe, white_box=white_box, with_gradients=with_gradients)


def commonest(answers: np.ndarray) -> np.ndarray:
    """In each row, a value that came back twice, as only an exact one does. Failing that the least: noise adds."""
    answers = np.sort(answers, axis=1)
    return answers[np.arange(len(answers)), (answers[:, 1:] == answers[:, :-1]).argmax(1)]


def weights_of(agent: Entry) -> Arrays:
    arrays = dict(agent.arrays)
    return {name.removeprefix(WEIGHTS): arrays[name] for name in sorted(arrays) if name.startswith(WEIGHTS)}
