"""The job of probing one of a study's agents. It is not told which records are members."""

import hashlib
from collections.abc import Iterator
from typing import Literal

import numpy as np

from vestige.agents.ppo.recipes import WEIGHTS
from vestige.probes.played import probe_starts
from vestige.probes.rollouts import roll_out
from vestige.records.starts import Starts
from vestige.runtime.jobs import Job
from vestige.runtime.store import Entry, content_key
from vestige.training.ppo.defence import Defence
from vestige.workflows.study.config import Config

# Raise this when a change makes the same agent and records give other signals.
PROBE_VERSION = 1
QUERIES = 32
Mode = Literal["once", "repeated", "returns"]  # ask for each value once or QUERIES times, or keep only the returns


def probe_job(label: str, agent: Entry, starts: Starts, config: Config, defence: Defence, mode: Mode = "once") -> Job:
    repeated, returns_only = mode == "repeated", mode == "returns"
    recipe, rollouts, noise_facts = config.recipe, config.rollouts, defence.release_facts()
    names = sorted(name for name in agent.arrays if name.startswith(WEIGHTS))
    digest = hashlib.sha256(b"".join(agent.arrays[name].tobytes() for name in names)).hexdigest()

    def run() -> Iterator[Entry]:
        from vestige.agents.ppo.agent import PPOAgent  # only workers pay for importing RLlib
        from vestige.agents.ppo.module import ActorCritic

        module, rng = ActorCritic.create(starts.task, recipe), np.random.default_rng(int(digest, 16))
        module.set_state({name.removeprefix(WEIGHTS): agent.arrays[name] for name in names})
        noise = rng.spawn(1)[0]  # apart from the actions' stream, so that both kinds of probe see the same episodes

        def release(values: np.ndarray) -> np.ndarray:
            if not (repeated and noise_facts):
                return defence.values(values, noise)
            return commonest(defence.values(np.repeat(values[:, None], QUERIES, axis=1), noise))

        arrays = (roll_out if returns_only else probe_starts)(PPOAgent(module, release), starts, rollouts, rng)
        yield Entry({"returns": arrays["returns"]} if returns_only else arrays, {})

    how = {"task": starts.task.spec.id, "step_limit": starts.task.step_limit, "recipe": recipe.identity}
    how |= {"weights": digest, "records": starts.identity, "rollouts": rollouts, "returns_only": returns_only}
    how |= noise_facts and noise_facts | {"queries": QUERIES if repeated else 1}
    return Job(label, content_key("probes", PROBE_VERSION, **how), run)


def commonest(answers: np.ndarray) -> np.ndarray:
    """In each row, a value that came back twice, as only an exact one does. Failing that the least: noise adds."""
    answers = np.sort(answers, axis=1)
    return answers[np.arange(len(answers)), (answers[:, 1:] == answers[:, :-1]).argmax(1)]
