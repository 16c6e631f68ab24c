"""`vestige export`: an agent's policy as an ONNX file, which needs neither Vestige nor d3rlpy to serve."""

import io
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from vestige.agents.d3rlpy import algos, encoders, transformer
from vestige.agents.d3rlpy.saved import open_saved
from vestige.agents.outside_ensemble import open_saved_agent
from vestige.agents.ppo.policies import Categorical
from vestige.agents.saved import Saved, is_outside, locate
from vestige.records.observations import parts_of
from vestige.runtime.store import MANIFEST, Store
from vestige.workflows.history.history import history_of
from vestige.workflows.history.options import ExportOptions
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields

OPSET, ROWS = 17, 3


class D3rlpyPolicy(nn.Module):
    """What `predict` does, with the scalers, for one agent or an ensemble. Networks that it never asks are left out."""

    def __init__(self, agents: list[algos.Algo]) -> None:
        super().__init__()
        self.agents, first = agents, agents[0]
        self.nets = nn.ModuleList(net for agent in agents for net in algos.networks(agent).values())
        shapes = parts_of(first.observation_shape)
        self.inputs = {
            f"observation_{n}" if len(shapes) > 1 else "observation": shape for n, shape in enumerate(shapes)
        }
        if algos.is_transformer(first):
            width = 1 if algos.is_discrete(first) else first.action_size
            columns = {"observations": shapes[0], "actions": [width], "return_to_go": [1], "steps": []}
            self.inputs = {name: [first.config.context_size, *shape] for name, shape in columns.items()}

    def forward(self, *inputs: Tensor) -> Tensor:
        each = torch.stack([self._action(agent, inputs) for agent in self.agents])
        if each.is_floating_point():
            return each.mean(0)
        return (each[..., None] == torch.arange(self.agents[0].action_size)).float().sum(0).argmax(1)

    def _action(self, agent: algos.Algo, inputs: tuple[Tensor, ...]) -> Tensor:
        if algos.is_transformer(agent):
            last = transformer.forward(agent, *inputs)[:, -1]
            return last.argmax(1) if algos.is_discrete(agent) else last
        states: Any = inputs[0] if isinstance(agent.observation_shape[0], int) else list(inputs)
        states = agent.observation_scaler.transform(states) if agent.observation_scaler else states
        action = agent.impl.inner_predict_best_action(states)
        return agent.action_scaler.reverse_transform(action) if agent.action_scaler else action


class PpoPolicy(nn.Module):
    """The likeliest action, and for discrete ones the probability of each. The critic is left out."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.network, self.kind = nn.Sequential(module.encoder, module.trunk, module.actor), module.policy
        self.inputs, self.space = {"observation": module.observation_space.shape}, module.action_space

    def forward(self, seen: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        outputs = self.network(seen)
        if not isinstance(self.kind, Categorical):
            low, high = (torch.tensor(np.ravel(end), dtype=torch.float32) for end in (self.space.low, self.space.high))
            return outputs[:, : len(low)].maximum(low).minimum(high)
        odds = outputs.softmax(1) @ torch.eye(int(self.space.n))[self.kind.allowed]
        return odds.argmax(1), odds


class NetworkPolicy(nn.Module):
    """The best action of an exported network with one named output."""

    def __init__(self, network: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.network, self.inputs = network, {"observation": shape}

    def train(self, mode: bool = True) -> Self:
        return self  # an exported network has one mode, and refuses to be told

    def forward(self, seen: Tensor) -> Tensor:
        ((name, output),) = self.network(seen).items()
        return output if name == "action" else output.argmax(1)


def export(options: ExportOptions) -> Fields:
    source, out = Path(options.agent).expanduser(), options.out.expanduser()
    if out.suffix.lower() != ".onnx":
        raise UserError(f"--out {out} should end in .onnx")
    if out.exists():
        raise UserError(f"{out} exists, and is never overwritten: choose another --out")
    if not find_spec("onnx"):
        raise UserError("writing ONNX needs its library: pip install onnx")
    if is_outside(source):
        raise UserError(f"{source} was not trained by d3rlpy or Vestige: export it with the library that trained it")
    encoders.register(options.encoders)
    saved: Saved
    policy: D3rlpyPolicy | PpoPolicy
    if (locate(source)[0] / MANIFEST).exists():
        saved = open_saved_agent(source, options.trust_pickle)
        policy = PpoPolicy(saved.first.model.module)
    else:
        saved = open_saved(source)
        policy = D3rlpyPolicy(saved.agents)
    (store := Store(options.store)).prepare()
    history, signature = history_of(saved, store, needed=False), write_onnx(policy, out)
    history.note_export([out])
    return signature


def write_onnx(policy: D3rlpyPolicy | PpoPolicy | NetworkPolicy, out: Path) -> Fields:
    example = tuple(torch.ones(ROWS, *shape) for shape in policy.inputs.values())
    outputs = ["action", "probabilities"][: 1 + isinstance(policy.eval()(*example), tuple)]
    names: Fields = {"input_names": [*policy.inputs], "output_names": outputs}
    axes, content = {name: {0: "batch"} for name in [*policy.inputs, *outputs]}, io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of tracing, which d3rlpy's own export uses too
        torch.onnx.export(policy, example, content, dynamo=False, opset_version=OPSET, dynamic_axes=axes, **names)  # type: ignore[arg-type]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(content.getvalue())
    except OSError as error:
        raise UserError(f"cannot write {out}: {error.strerror}") from None
    return {"inputs": {name: list(shape) for name, shape in policy.inputs.items()}, "outputs": outputs}
