"""A user's own signals: each gives one number for an agent and a record."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from vestige.agents.agent import Agent, Arrays
from vestige.agents.rollouts import roll_out
from vestige.records.starts import Starts
from vestige.records.trajectories import Trajectories
from vestige.runtime.plugins import Parameters, Plugin, short_name
from vestige_analysis.errors import UserError

GROUPS = {"probabilities": "policy", "values": "critic"}
COLUMNS = ("observations", "actions", "rewards")


def find_signals(names: Sequence[str], parameters: Parameters) -> list[Plugin]:
    found = [Plugin.find("signal", name, parameters) for name in names]
    for one in found:
        if getattr(one.unbound, "needs", None) not in GROUPS:
            raise UserError(f'the signal {one.name} must say what it needs, as with @vestige.signal(needs="values")')
    return found


def played_signals(signals: Sequence[Plugin], agent: Agent, starts: Starts, rollouts: int, rng: Any) -> Arrays:
    steps = roll_out(agent, starts, rollouts, rng, log=True)
    spans = (slice(*ends) for ends in pairwise([0, *steps["lengths"].cumsum()]))
    episodes = [SimpleNamespace(**{name: steps[name][span] for name in COLUMNS}) for span in spans]
    return _signals(signals, agent, [episodes[first : first + rollouts] for first in range(0, len(episodes), rollouts)])


def signals_on_log(signals: Sequence[Plugin], agent: Agent, log: Trajectories) -> Arrays:
    episodes = [
        SimpleNamespace(**{name: getattr(episode, name)[: len(episode)] for name in COLUMNS}) for episode in log
    ]
    return _signals(signals, agent, [[episode] for episode in episodes])


def _signals(signals: Sequence[Plugin], agent: Agent, records: list[list[Any]]) -> Arrays:
    found = {}
    for one in signals:
        function, needs = one.load(), one.unbound.needs
        with one.blamed():
            values = np.array([float(function(_asker(agent, needs), episodes)) for episodes in records])
            if not np.isfinite(values).all():
                raise UserError("it must give a finite number for every record")
        found[f"{GROUPS[needs]}.own_{short_name(one.name).replace('.', '_')}"] = values
    return found


def _asker(agent: Agent, needs: str) -> Callable[[np.ndarray], Arrays]:
    def ask(observations: np.ndarray) -> Arrays:
        answers = agent.answer(observations := np.asarray(observations), agent.initial_state(len(observations)))
        if needs == "values" and "values" not in answers:
            raise UserError("it needs values, and this agent has no critic")
        values = {"values": agent.released(answers["values"])} if needs == "values" else {}
        return {"probabilities": answers["probabilities"]} | values

    return ask
