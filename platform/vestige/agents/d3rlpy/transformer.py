"""d3rlpy's decision transformers, asked about many episodes at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from scipy.special import softmax

from vestige.agents.agent import Agent, Arrays
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.ensemble import agreed
from vestige.agents.frames import as_shape
from vestige.agents.model import Hints, Model, Outputs
from vestige.records.observations import rows_of
from vestige.records.trajectories import Trajectories
from vestige_analysis.errors import UserError

Windows = dict[str, np.ndarray]  # each of shape (windows, context, ...), with zeros before an episode's start
COLUMNS = ("observations", "actions", "to_go", "steps")
AT_ONCE = 256


class Transformer(Model):
    deterministic = True

    def __init__(self, agent: algos.Algo, *others: algos.Algo, target_return: float = 0) -> None:
        """The outputs of the `others` of an ensemble are averaged with its own."""
        self._members = agent, *others
        if not isinstance(agent.observation_shape[0], int):
            raise UserError(
                "a decision transformer with tuple observations is not read. Vestige reads only those whose "
                "observation is one array"
            )
        self._agent, self._context, self._target = agent, agent.config.context_size, target_return
        self._width = 1 if algos.is_discrete(agent) else agent.action_size

    def adapt(self, example: Any, actions: spaces.Space, hints: Hints) -> list[str]:
        if hints.target_return is None:
            raise UserError("a decision transformer plays for a target return: pass it as --expected-return")
        if hints.frame_stack:
            raise UserError("a decision transformer with stacked frames is not read: log the stacked observations")
        self._target = hints.target_return
        return super().adapt(example, actions, hints)

    def initial_state(self, count: int) -> Any:
        shapes = {"observations": self._agent.observation_shape, "actions": (self._width,), "to_go": (1,), "steps": ()}
        windows = {name: np.zeros((count, self._context, *shape), np.float32) for name, shape in shapes.items()}
        return windows | {"left": np.full(count, self._target, np.float32)}

    def __call__(self, seen: Any, state: Any) -> Outputs:
        new = {
            "observations": as_shape(seen, self._agent.observation_shape),
            "actions": 0,
            "to_go": state["left"][:, None],
        }
        new["steps"] = state["steps"][:, -1] + 1
        windows = {name: np.roll(state[name], -1, 1) for name in new}
        for name, part in new.items():
            windows[name][:, -1] = part
        return rows_of(self._outputs(windows), np.s_[:, -1]) | {"state": state | windows}

    def observe(self, state: Any, actions: np.ndarray, rewards: np.ndarray) -> Any:
        state["actions"][:, -1] = actions.reshape(len(actions), -1)
        return state | {"left": state["left"] - rewards}

    def on_log(self, trajectories: Trajectories, seen: np.ndarray) -> Outputs:
        """With the log's own actions and returns-to-go, in windows that do not overlap, such as training has."""
        lengths, context = trajectories.lengths, self._context
        columns = {
            "observations": seen.reshape(-1, *self._agent.observation_shape),
            "actions": trajectories.steps("actions"),
            "to_go": np.concatenate(
                [episode.rewards[::-1].cumsum()[::-1][: episode.transitions, None] for episode in trajectories]
            ),
            "steps": np.concatenate([np.arange(1, length + 1, dtype=np.float32) for length in lengths]),
        }
        # Each episode is padded in front to whole windows.
        places = np.arange(lengths.sum()) + np.repeat(np.cumsum(-lengths % context), lengths)
        windows = {}
        for name, column in columns.items():
            padded = np.zeros((places[-1] + 1, *column.shape[1:]), np.float32)
            padded[places] = column
            windows[name] = padded.reshape(-1, context, *column.shape[1:])
        parts = [
            self._outputs(rows_of(windows, np.s_[n : n + AT_ONCE])) for n in range(0, len(windows["steps"]), AT_ONCE)
        ]
        return {
            role: np.concatenate([part[role] for part in parts]).reshape(places[-1] + 1, -1)[places]
            for role in parts[0]
        }

    @torch.no_grad()
    def _outputs(self, windows: Windows) -> dict[str, np.ndarray]:
        each = []
        for agent in self._members:
            agent.impl.modules.set_eval()
            each.append(algos.finite(forward(agent, *(torch.tensor(windows[name]) for name in COLUMNS)).numpy()))
        return {"logits" if algos.is_discrete(self._agent) else "action": np.mean(each, 0)}


def forward(agent: algos.Algo, *columns: torch.Tensor) -> torch.Tensor:
    """The action, or the logits, at every place in the windows. `columns` are in the log's units."""
    config = agent.config
    scalers = config.observation_scaler, config.action_scaler, config.reward_scaler
    scaled = [scaler.transform(column) if scaler else column for column, scaler in zip(columns, scalers, strict=False)]
    steps = columns[-1].long().clamp(max=config.max_timestep)
    found = agent.impl.modules.transformer(*scaled, steps, (steps == 0).float())
    if algos.is_discrete(agent):
        return found[1]
    return config.action_scaler.reverse_transform(found) if config.action_scaler else found


class Transformers(Agent):
    """One or more that act as one, as an `Ensemble` does. They share one memory, since they see the same episode."""

    episodes_at_once = 32

    def __init__(self, agents: Sequence[algos.Algo], target_return: float) -> None:
        self.agents, self._models = list(agents), [Transformer(agent, target_return=target_return) for agent in agents]

    def initial_state(self, episodes: int) -> Any:
        return self._models[0].initial_state(episodes)

    def answer(self, observations: Any, state: Any = None) -> Arrays:
        each = [model(observations, state) for model in self._models]
        return _together(each) | {"state": each[0]["state"]}

    def observe(self, state: Any, actions: np.ndarray, rewards: np.ndarray) -> Any:
        return self._models[0].observe(state, actions, rewards)

    def on_log(self, trajectories: Any, seen: np.ndarray) -> Arrays:
        return _together([model.on_log(trajectories, seen) for model in self._models])

    def predict(self, window: Any) -> np.ndarray:
        """The action for d3rlpy's `TransformerInput`."""
        each = [agent.predict(window) for agent in self.agents]
        return agreed([one.argmax() for one in each] if algos.is_discrete(self.agents[0]) else each)


def _together(each: Sequence[Outputs]) -> Arrays:
    if "action" in each[0]:
        return {"actions": agreed([one["action"] for one in each])}
    odds = softmax([one["logits"] for one in each], -1)
    return {"actions": agreed(odds.argmax(-1)), "probabilities": odds.mean(0)}
