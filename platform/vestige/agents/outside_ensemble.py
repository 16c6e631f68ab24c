"""Agents from outside d3rlpy on disk, alone or as a sharded ensemble, and how several of them act as one."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.agent import Agent, Arrays
from vestige.agents.d3rlpy.ensemble import agreed
from vestige.agents.formats import open_agent
from vestige.agents.model import Hints
from vestige.agents.outside import OutsideAgent
from vestige.agents.saved import Saved, locate
from vestige.records.logs.dataset import Dataset
from vestige.records.trajectories import Trajectory
from vestige.runtime import plugins
from vestige_analysis.results import Fields


class SavedAgent(Saved):
    members: dict[str, OutsideAgent]

    @property
    def mark(self) -> Fields:
        return self.first.mark | self.ensemble

    def weight_arrays(self) -> list[np.ndarray]:
        return self.first.weight_arrays()

    @property
    def sha256(self) -> str:
        """An agent that is named as `module:object` has no file, and goes by its code."""
        return super().sha256 if self.files else hashlib.sha256(plugins.pack(self.path.name)).hexdigest()


def open_saved_agent(source: str | Path, trust_pickle: bool, vecnormalize: Path | None = None) -> SavedAgent:
    """In any format. A folder that Vestige wrote stands for its agent."""
    path, files, ensemble = locate(source)
    sources = {name: file if file.exists() or ensemble else source for name, file in files.items()}
    members = {name: open_agent(str(file), vecnormalize, trust_pickle) for name, file in sources.items()}
    if not path.exists() and Path(f"{path}.zip").exists():  # as Stable-Baselines3 allows
        path = Path(f"{path}.zip")
    return SavedAgent(path, members, ensemble)


def describe_log(dataset: Dataset) -> Fields:
    """All that `OutsideEnsemble.fit` needs to know of a log, so that an ensemble can act without it."""
    first, largest = dataset.trajectories[0], max(episode.actions.max() for episode in dataset.trajectories)
    choices = int(largest) + 1 if dataset.discrete else 0
    return {"observation": list(first.observations.shape[1:]), "action": first.actions.shape[1], "choices": choices}


class OutsideEnsemble(Agent):
    """Each member takes its best action. These are averaged, or if discrete put to a vote."""

    episodes_at_once = 32

    def __init__(self, members: Sequence[OutsideAgent], log: Fields, hints: Hints) -> None:
        seen = np.random.default_rng(0).normal(size=(8, *log["observation"])).astype(np.float32)
        actions = np.full((len(seen), log["action"]), log["choices"] - 1 if log["choices"] else 0.5, np.float32)
        example = Dataset("log", [Trajectory(seen, actions, np.zeros(len(seen), np.float32), True)])
        self.agents = [member.fit_log(example, hints) for member in members]
        self.action_space = self.agents[0].action_space

    def initial_state(self, episodes: int) -> Any:
        states = {str(number): agent.initial_state(episodes) for number, agent in enumerate(self.agents)}
        return None if states["0"] is None else states

    def answer(self, observations: Any, state: Any = None) -> Arrays:
        rows = observations.reshape(len(observations), -1).astype(np.float32)
        each = [agent.answer(rows, state and state[str(number)]) for number, agent in enumerate(self.agents)]
        found: dict[str, Any] = {"actions": agreed([*map(self._best, self.agents, each)])}
        shared = ["values", "q_values"] + ["probabilities"] * isinstance(self.action_space, spaces.Discrete)
        found |= {name: np.mean([one[name] for one in each], 0) for name in shared if name in each[0]}
        if state is not None:
            found["state"] = {str(number): one["state"] for number, one in enumerate(each)}
        return found

    def observe(self, state: Any, actions: np.ndarray, rewards: np.ndarray) -> Any:
        return {number: self.agents[int(number)].observe(own, actions, rewards) for number, own in state.items()}

    def predict(self, observations: np.ndarray) -> np.ndarray:
        """An action for each row. An agent with a memory takes each row for the start of an episode."""
        return self.answer(np.asarray(observations), self.initial_state(len(observations)))["actions"]

    def _best(self, agent: OutsideAgent, answers: Arrays) -> np.ndarray:
        actions = agent.for_task((answers | agent.choose(answers, np.random.default_rng(0), greedy=True))["actions"])
        if isinstance(self.action_space, spaces.Discrete):
            return actions.ravel().astype(int)
        return actions.reshape(len(actions), -1).astype(np.float32)
