"""An exported graph: its inputs have names, types and shapes, and its batch size may be fixed."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from torch.utils._pytree import tree_map

from vestige.agents.advantages import Estimator
from vestige.agents.formats.network import Network
from vestige.agents.frames import as_shape
from vestige.agents.outside import OutsideAgent
from vestige.records.observations import joined, rows_in
from vestige_analysis.errors import UserError

MEMORIES = {"state_in": "state_out", "recurrent_in": "recurrent_out"}  # how names begin in RLlib and Unity ML-Agents
MASKS = ("action_masks", "action_mask")
# ML-Agents gives these beside the actions. They describe the network, and have no row for each observation.
CONSTANTS = re.compile(r"version_number|memory_size|\w*action_output_shape|is_continuous_control")


@dataclass(frozen=True)
class Input:
    name: str
    dtype: Any
    batch: int | None  # None if any size will do
    shape: tuple[int, ...]  # of one row


class Graph(Network):
    def __init__(self, inputs: list[Input], function: Callable[[list[np.ndarray]], Any]) -> None:
        self._inputs, self._function = inputs, function
        self.memory = [given for given in inputs if given.name.startswith(tuple(MEMORIES))]
        self._masks = next((given for given in inputs if given.name in MASKS), None)
        self.seen = [given for given in inputs if given not in (*self.memory, self._masks)]
        self.takes_masks = bool(self._masks)

    def initial_state(self, count: int) -> Any:
        return {one.name: np.zeros((count, *one.shape), one.dtype) for one in self.memory} or None

    def with_masks(self, state: Any, allowed: np.ndarray) -> Any:
        return (state or {}) | {self._masks.name: allowed} if self._masks else state

    def run(self, seen: Any, state: Any) -> Any:
        count = rows_in(seen)
        masks = {self._masks.name: np.ones((count, *self._masks.shape))} if self._masks else {}
        if self._masks and isinstance(seen, Mapping) and (own := seen.keys() & {*MASKS}):
            masks = {self._masks.name: seen[min(own)]}
            seen = {key: part for key, part in seen.items() if key not in own}
        given = masks | self._by_input(seen) | (state or {})
        arrays = [np.ascontiguousarray(as_shape(given[one.name], one.shape), one.dtype) for one in self._inputs]
        size = self._inputs[0].batch or count
        padded = [array[np.arange(-(-count // size) * size) % count] for array in arrays] if count % size else arrays
        parts = [self._function([array[n : n + size] for array in padded]) for n in range(0, count, size)]
        outputs = tree_map(lambda *each: np.concatenate(each)[:count], *parts)
        if isinstance(outputs, dict):
            outputs = {name: part for name, part in outputs.items() if not CONSTANTS.fullmatch(str(name))}
        if not self.memory:
            return outputs
        memory = {given.name: outputs.pop(_output_for(given.name)) for given in self.memory}
        return {name: part.reshape(count, -1) for name, part in outputs.items()} | {"state": memory}

    def _by_input(self, seen: Any) -> dict[str, np.ndarray]:
        """A dict's keys must end the inputs' names. A log's row is cut up in the inputs' order."""
        names, sizes = [one.name for one in self.seen], [int(np.prod(one.shape)) for one in self.seen]
        if len(names) == 1:
            return {names[0]: joined(seen)}
        if not isinstance(seen, Mapping):
            if seen[0].size != sum(sizes):
                raise UserError(
                    f"the network's inputs take {sum(sizes)} numbers, and an observation has {seen[0].size}"
                )
            return dict(zip(names, np.split(seen.reshape(len(seen), -1), np.cumsum(sizes)[:-1], 1), strict=True))
        keys = {
            name: max((key for key in seen if name.lower().endswith(key.lower())), key=len, default="")
            for name in names
        }
        if len({*keys.values()} - {""}) < len(names):
            raise UserError(
                f"the network's inputs are {', '.join(names)}, and the observation's keys {', '.join(seen)}: "
                "export it with the keys as the names of its inputs"
            )
        return {name: seen[key] for name, key in keys.items()}


def _output_for(memory: str) -> str:
    return next(memory.replace(start, MEMORIES[start]) for start in MEMORIES if memory.startswith(start))


def graph_agent(format: str, inputs: list[Input], function: Callable[[list[np.ndarray]], Any]) -> OutsideAgent:
    if any(one.name == "return_to_go" for one in inputs):
        raise UserError("it is an export of a decision transformer, which cannot be fed a short history: name the .d3")
    (first, *others) = (graph := Graph(inputs, function)).seen
    # A recurrent network has an axis for time, and a discrete observation has no shape to compare.
    shape = first.shape[1:] if graph.memory and first.shape[:1] == (1,) else first.shape
    sees = None if others or np.prod(shape) == 1 else spaces.Box(-np.inf, np.inf, shape)
    return OutsideAgent(format, graph, sees, estimator=Estimator(bootstrap_timeouts=True))
