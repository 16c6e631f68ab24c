"""DP-SGD on a user's own PyTorch network, which learns afresh to give the log's actions."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vestige.agents.agent import Agent
from vestige.agents.architecture import Architecture, users_name
from vestige.agents.formats import exported
from vestige.defences.dp_owner.gradients import AnyNetwork
from vestige.defences.dp_owner.losses import SCALE, cross_entropy
from vestige.defences.dp_owner.run import MECHANISM_VERSION, Accounted, PrivateRun
from vestige.defences.dp_owner.statistics import column_scales
from vestige.records.logs.dataset import Dataset
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Progress
from vestige.runtime.keys import UNGUESSABLE, content_key
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import provenance
from vestige.training.trainer import Spec, Trainer

WEIGHTS = "weights.pt"  # beside the agent, for `load_state_dict`
STRIDE = 0.6  # of the usual rate, since nothing is known of its layers' scales


class PrivateNetworkTrainer(Trainer):
    defence: Accounted
    opens_on_workers = True

    def __init__(self, architecture: Architecture, defence: Accounted) -> None:
        self.architecture, self.defence, self.steps = architecture, defence, defence.schedule.steps

    def key(self, spec: Spec) -> str:
        how = self.defence.training_facts() | {"owners": spec.records.units.tolist(), "seed": spec.seed}
        how |= {"network": self.architecture.identity, "trajectories": spec.records.identity}
        key = content_key("agents", MECHANISM_VERSION, **how)
        return UNGUESSABLE + key if self.defence.guarantees() else key

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        log, output, network = spec.records, self.architecture.output, self.architecture.program().module()
        run = PrivateRun(self.defence, log, spec.seed)
        seen = torch.tensor(log.steps("observations")).reshape(-1, *self.architecture.shape)
        actions, spread = torch.tensor(log.steps("actions")), torch.ones(1)
        if output == "action":
            spread = torch.tensor(column_scales(actions.numpy(), run.owner, run.owners, run.budget).spread).float()

        def loss(outputs: Mapping[str, Tensor], logged: Tensor) -> Tensor:
            given = outputs[output].reshape(len(logged), -1)
            if output == "action":
                return SCALE * ((given - logged) / spread).square().mean(1)
            return SCALE * cross_entropy((given + 1e-12).log() if output == "probabilities" else given, logged)

        sizes = [_start(name, weight, run.rng) for name, weight in network.named_parameters()]
        yield from run.descend([AnyNetwork(network, loss)], lambda rows: (seen[rows], actions[rows]), sizes)
        weights = {name: weight.detach().numpy() for name, weight in network.named_parameters()}
        digest = hashlib.sha256(b"".join(weight.tobytes() for weight in weights.values())).hexdigest()
        yield Entry(weights, {"sha256": digest, "diverged": False} | provenance(run.start, log.ids))

    def open(self, agent: Entry, records: Trajectories, seed: int = 0) -> Agent:
        return exported.of_program(self.architecture.program(agent.arrays)).fit_log(Dataset("log", [*records]))

    def save(self, agent: Entry, folder: Path, stem: str, mark: Mapping[str, Any]) -> Path:
        program = self.architecture.program(agent.arrays)
        torch.export.save(program, path := folder / f"{stem}.pt2")
        torch.save({users_name(name): own.detach() for name, own in program.state_dict.items()}, folder / WEIGHTS)
        return path


def _start(name: str, weight: Tensor, rng: np.random.Generator) -> float:
    """As PyTorch starts its layers. The answer is the weight's share of the learning rate."""
    inputs = weight[0].numel() if weight.ndim > 1 else weight.numel()
    if weight.ndim > 1:
        weight.data = torch.tensor(rng.uniform(-1, 1, weight.shape) / np.sqrt(inputs), dtype=weight.dtype)
    else:  # a bias, or the gain of a normalisation
        weight.data = torch.full_like(weight, name.endswith("weight"))
    return STRIDE / np.sqrt(max(inputs, *weight.shape, 32))
