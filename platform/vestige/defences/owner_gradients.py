"""Each owner's own gradient of BC, TD3+BC and IQL, clipped. The rows of a batch lie together by owner.

d3rlpy's losses are means over the batch, and TD3+BC's divides by the batch's mean Q. In these, no owner's rows
have any effect on another's gradient.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from vestige.agents.d3rlpy.algos import Algo

Loss = Callable[[Any], Tensor]  # from a batch to a loss for each row
Part = tuple[list[nn.Linear], Loss]


def parts_of(agent: Algo, rows: int) -> list[Part]:
    """The layers that each loss trains. An owner has so many `rows`."""
    impl, nets, kind, config = agent.impl, agent.impl.modules, agent.config.get_type(), agent.config

    def distance(actions: Tensor, batch: Any) -> Tensor:
        return (actions - batch.actions).square().mean(1)

    def q_loss(batch: Any) -> Tensor:
        goal = batch.rewards + config.gamma**batch.intervals * impl.compute_target(batch) * (1 - batch.terminals)
        return (
            (torch.hstack([q(batch.observations, batch.actions).q_value for q in nets.q_funcs]) - goal).square().sum(1)
        )

    def cloning(batch: Any) -> Tensor:
        if kind == "bc":
            return distance(nets.imitator(batch.observations).squashed_mu, batch)
        actions, last = batch.actions.ravel().long(), agent.action_size - 1  # a rarer action is not learned
        return -nets.imitator(batch.observations).log_prob(actions.clamp(max=last)) * (actions <= last)

    def td3_actor(batch: Any) -> Tensor:
        actions = nets.policy(batch.observations).squashed_mu
        q = nets.q_funcs[0](batch.observations, actions).q_value.view(-1, rows)
        return distance(actions, batch) - config.alpha * (q / (q.detach().abs().mean(1, keepdim=True) + 1)).ravel()

    def advantages(batch: Any) -> Tensor:
        with torch.no_grad():
            q = impl._targ_q_func_forwarder.compute_expected_q(batch.observations, batch.actions, "min")
        return (q - nets.value_func(batch.observations)).ravel()

    def iql_critics(batch: Any) -> Tensor:
        gaps = advantages(batch)
        return q_loss(batch) + (config.expectile - (gaps < 0).float()).abs() * gaps.square()

    def iql_actor(batch: Any) -> Tensor:
        """The policy's spread is not learned: its best action does not depend on it."""
        weights = (config.weight_temp * advantages(batch).detach()).exp().clamp(max=config.max_weight)
        return weights * distance(nets.policy(batch.observations).squashed_mu, batch)

    if kind == "td3_plus_bc":
        return [(_layers(nets.policy), td3_actor), (_layers(nets.q_funcs), q_loss)]
    if kind == "iql":
        return [(_layers(nets.policy), iql_actor), (_layers(nets.q_funcs, nets.value_func), iql_critics)]
    return [(_layers(nets.imitator), cloning)]


def clipped_sum(part: Part, batch: Any, rows: int, clip: float) -> list[Tensor]:
    """For each layer's weight and bias. The norms come from inputs and output gradients, with no gradient per owner."""
    layers, loss = part
    passed: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if output.requires_grad:
            assert layer not in passed, "the norms hold for a layer that is used once"
            passed[layer] = inputs[0].detach(), output

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(note))
        total = loss(batch).sum() / rows
    outputs = torch.autograd.grad(total, [passed[layer][1] for layer in layers])
    pairs = [
        (passed[layer][0].unflatten(0, (-1, rows)), grad.unflatten(0, (-1, rows)))
        for layer, grad in zip(layers, outputs, strict=True)
    ]
    squares = torch.stack([_squared_norms(x, grad) for x, grad in pairs]).sum(0)
    scale = (clip / (squares.sqrt() + 1e-12)).clamp(max=1)[:, None, None]
    if not (sound := squares.isfinite()).all():  # an owner whose numbers overflow adds nothing
        pairs, scale = [(x[sound], grad[sound]) for x, grad in pairs], scale[sound]
    scaled = [(x.flatten(0, 1), (grad * scale).flatten(0, 1)) for x, grad in pairs]
    return [gradient for x, grad in scaled for gradient in (grad.T @ x, grad.sum(0))]


def _squared_norms(x: Tensor, grad: Tensor) -> Tensor:
    """An upper bound for each owner. Rows that cancel leave little but rounding, so the most that can be is added."""
    products = (x @ x.mT + 1) * (grad @ grad.mT)
    uncancelled = products.diagonal(dim1=1, dim2=2).sqrt().sum(1).square()
    additions = x.shape[2] + grad.shape[2] + 2 * x.shape[1]
    return products.sum(2).sum(1) + additions * torch.finfo(x.dtype).eps * uncancelled


def _layers(*nets: nn.Module) -> list[nn.Linear]:
    return [layer for net in nets for layer in net.modules() if isinstance(layer, nn.Linear)]
