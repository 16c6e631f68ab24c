"""The actor-critic networks. In the shipped ones every layer with weights is an `nn.Linear`, even a convolution."""

import itertools
from typing import Self, cast

import torch
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX
from torch import Tensor, nn

from vestige.agents.ppo.recipes import Recipe
from vestige.records.tasks import VIEW, Task
from vestige.runtime.plugins import Plugin
from vestige_analysis.errors import UserError

Stack = nn.Sequential
HEAD = 64
CHANNELS = (OBJECT_TO_IDX, COLOR_TO_IDX, STATE_TO_IDX)
ROOM = ("unseen", "empty", "wall", "goal")
# What a cell of each family can show. Inputs that are always 0 would only cost time.
VOCABULARY = {
    "FourRooms": ROOM,
    "LavaCrossing": (*ROOM, "lava"),
    "DoorKey": (*ROOM, "door", "key", "closed", "locked"),
    "MultiRoom": (*ROOM, "door", "closed", "green", "blue", "purple", "yellow", "grey"),
}


def build_network(task: Task, recipe: Recipe, outputs: int) -> tuple[nn.Module, Stack, Stack, Stack]:
    """The encoder, which has no weights, the shared trunk, the actor and the critic."""
    encoder: nn.Module
    shape = task.observation_space.shape
    if recipe.own_network:
        trunk: Stack
        encoder, (trunk, features) = Flat(), _own_trunk(recipe.own_network, shape)
        widths = [features, HEAD]
    elif recipe.network == "conv":
        encoder, trunk, widths = Patches(), _convolutions(), [64, HEAD]
    elif recipe.network == "one-hot":
        encoder = OneHot(VOCABULARY.get(task.family or "", tuple(itertools.chain(*CHANNELS))))
        trunk = nn.Sequential(nn.Linear(torch.Size(shape).numel() // 3 * encoder.features, recipe.width), nn.ReLU())
        widths = [recipe.width, HEAD]
    else:  # nothing is shared: with unscaled returns, the value loss would drown the policy's
        encoder, trunk, widths = Flat(), nn.Sequential(), [torch.Size(shape).numel(), recipe.width, HEAD]
    # Unscaled returns drive tanh units to their limits, and leave a constant critic.
    actor, critic = _head(widths, outputs, nn.Tanh), _head(widths, 1, nn.ReLU if recipe.network == "mlp" else nn.Tanh)
    if recipe.network != "conv":
        cast(nn.Linear, actor[-1]).weight.data.mul_(0.01)  # start from a near-uniform policy
    if recipe.bounded_critic:
        critic.append(nn.Sigmoid())
    return encoder, trunk, actor, critic


def _head(widths: list[int], outputs: int, activation: type[nn.Module]) -> nn.Sequential:
    head = nn.Sequential()
    for fan_in, fan_out in itertools.pairwise([*widths, outputs]):
        layer = nn.Linear(fan_in, fan_out)
        # rl-starter-files' start: normal weights, each unit's scaled to length 1.
        layer.weight.data = nn.functional.normalize(torch.randn(fan_out, fan_in))
        nn.init.zeros_(layer.bias)
        head.extend([layer, activation()])
    del head[-1]
    return head


class OwnTrunk(nn.Sequential):
    """A user's network, which takes observations in their own shape and gives a row of features for each.

    It always runs in evaluation mode, since equal observations share one pass through it.
    """

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


def _own_trunk(plugin: Plugin, shape: tuple[int, ...]) -> tuple[OwnTrunk, int]:
    """With the number of its features."""
    with plugin.blamed():
        if not isinstance(network := plugin.load()(shape), nn.Module):
            raise UserError(f"it must give a torch.nn.Module, not {type(network).__name__}")
        trunk = OwnTrunk(nn.Unflatten(1, shape), network, nn.Flatten()).eval()
        return trunk, trunk(torch.zeros(2, torch.Size(shape).numel())).shape[1]


class Flat(nn.Module):
    def forward(self, observations: Tensor) -> Tensor:
        return observations.flatten(1).float()


class OneHot(nn.Module):
    """For each cell, one input per named type, colour or state."""

    table: Tensor
    strides: Tensor

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__()
        self.features = len(names)
        cells = itertools.product(*(sorted(codes, key=codes.__getitem__) for codes in CHANNELS))
        table = torch.tensor([[float(name in cell) for name in names] for cell in cells])
        self.register_buffer("table", table, persistent=False)
        strides = torch.tensor([len(COLOR_TO_IDX) * len(STATE_TO_IDX), len(STATE_TO_IDX), 1.0])
        self.register_buffer("strides", strides, persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        cells = (observations.reshape(-1, 3).float() @ self.strides).long()
        return self.table.index_select(0, cells).view(observations.shape[0], -1)


def _windows(side: int) -> Tensor:
    """The cells under each 2x2 window of a square: shape (side − 1, side − 1, 4)."""
    return torch.arange(side * side).view(side, side).unfold(0, 2, 1).unfold(1, 2, 1).flatten(2)


class Patches(nn.Module):
    """The raw codes under each window of the first convolution, grouped by pooled cell: (batch, 9, 4, 12)."""

    index: Tensor

    def __init__(self) -> None:
        super().__init__()
        pooled = _windows(VIEW - 1)[::2, ::2]
        cells = _windows(VIEW).reshape(-1, 4)[pooled]
        self.register_buffer("index", (3 * cells[..., None] + torch.arange(3)).flatten(), persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        return observations.flatten(1).float().index_select(1, self.index).view(-1, 9, 4, 12)


class Pool(nn.Module):
    def forward(self, groups: Tensor) -> Tensor:
        return groups.max(2).values


class Windows(nn.Module):
    """From the 3x3 pooled cells to the four 2x2 windows on them."""

    index: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("index", _windows(3).flatten(), persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        return cells.index_select(1, self.index).view(cells.shape[0], 4, -1)


def _convolutions() -> nn.Sequential:
    """rl-starter-files' trunk: 2x2 convolutions of 16 (then 2x2 max-pool), 32 and 64 channels.

    At this size a gather and a matrix product are several times faster than `nn.Conv2d`.
    """
    return nn.Sequential(
        *(nn.Linear(4 * 3, 16), Pool(), nn.ReLU()),
        *(Windows(), nn.Linear(4 * 16, 32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(4 * 32, 64), nn.ReLU()),
    )
