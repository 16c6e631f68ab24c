"""A .d3 on disk, or a sharded ensemble of them."""

import math
from pathlib import Path
from typing import Any

from vestige.agents.d3rlpy import Blueprint, algos, d3_files
from vestige.agents.d3rlpy.acting import acting
from vestige.agents.saved import ENSEMBLE, Saved, locate
from vestige.records.logs.dataset import Dataset
from vestige.records.observations import parts_of
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields


class SavedD3(Saved):
    members: dict[str, d3_files.D3File]

    @property
    def mark(self) -> Fields:
        return self.first.mark | self.ensemble

    @property
    def algorithm(self) -> str:
        return self.first.agent.config.get_type()

    @property
    def blueprint(self) -> Blueprint:
        """That from which a new agent or shard would be trained."""
        return self.ensemble.get("blueprint") or algos.blueprint_of(self.first.agent)

    @property
    def agents(self) -> list[algos.Algo]:
        return [saved.agent for saved in self.members.values()]

    @property
    def acting(self) -> Any:
        return acting(self.agents)

    def weight_arrays(self) -> list[Any]:
        return [weight.detach().numpy() for weight in algos.trained_networks(self.first.agent).parameters()]

    def check_fit(self, dataset: Dataset, origin: object, frames: int = 1) -> None:
        agent, one = self.first.agent, dataset.trajectories[0]
        discrete, notes = algos.is_discrete(agent), "".join(f". {note.removesuffix('.')}" for note in dataset.notes)
        width, size, parts = one.actions.shape[1], agent.action_size, parts_of(agent.observation_shape)
        if (given := one.observations[0].size) * frames != (taken := sum(map(math.prod, parts))):
            stack = taken // given if taken % given == 0 else 0
            advice = f". If it trained on stacks of {stack} frames, pass --frame-stack {stack}" * (stack > 1)
            raise UserError(
                f"the observations of {origin} have the shape {one.observations.shape[1:]}, and the agent's "
                f"{' and '.join(str(tuple(part)) for part in parts)}"
                f"{f', which is not a stack of {frames} of them' * (frames > 1)}{advice}{notes}"
            )
        if not dataset.rewarded and (algos.has_critic(agent) or algos.is_transformer(agent)):
            raise UserError(f"{self.algorithm} learns from rewards, and {origin} has none: pass --column reward=NAME")
        if discrete and not dataset.chooses_among(size):
            raise UserError(f"the agent's actions are whole numbers below {size}, and those of {origin} are not{notes}")
        if not discrete and width != size:
            raise UserError(f"the actions of {origin} have {width} numbers, and the agent's {size}{notes}")


def open_saved(source: str | Path) -> SavedD3:
    path, files, ensemble = locate(source)
    if path.is_dir() and not ensemble:
        raise UserError(
            f"{path} holds neither an agent.d3 nor an {ENSEMBLE}. Name a .d3 file, or a folder that `forget` or "
            "`shard` wrote"
        )
    return SavedD3(path, {name: d3_files.read(file) for name, file in files.items()}, ensemble)
