"""d3rlpy's own update, less the work that changes no result, and with one fault of BEAR's mended."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from d3rlpy.algos import BCQ, BEAR, PLAS, PRDC, TD3PlusBC
from d3rlpy.models.torch import ContinuousEnsembleQFunctionForwarder
from d3rlpy.optimizers import OptimizerWrapper

from vestige.agents.d3rlpy.algos import Algo, is_transformer, networks, optimisers
from vestige.agents.d3rlpy.transitions import Transitions, batches
from vestige.records.trajectories import Trajectories
from vestige.runtime.patches import overriding
from vestige.training.adam import fused_step
from vestige.training.d3rlpy.stacked_updates import can_stack, stacked_updates

PIECE = 512  # rows


def updates_on(agent: Algo, trajectories: Trajectories, steps: int, rng: np.random.Generator) -> Iterator[Any]:
    return updates(agent, batches(agent, trajectories), steps, rng)


def updates(agent: Algo, data: Any, steps: int, rng: np.random.Generator, native: bool = False) -> Iterator[Any]:
    """Take steps on the agent's `batches`, and yield the losses of each. With `native`, d3rlpy's code makes them."""
    if is_transformer(agent):
        yield from (agent.update(data.sample(rng)) for _ in range(steps))
    elif can_stack(agent) and not native:
        yield from stacked_updates([agent], [data], steps, [rng])
    else:
        with quickened(agent, data):
            for _ in range(steps):
                losses = agent.impl.update(data.sample(rng), agent.grad_step)
                agent.set_grad_step(agent.grad_step + 1)
                yield losses


def falling_rates(adams: list[Any], steps: int, rate: float | None = None) -> Iterator[None]:
    """Yield before each step. The rates fall to 0 over the second half, so that the last updates add no noise."""
    groups = [(group, group.get("initial_lr", group["lr"])) for adam in adams for group in adam.param_groups]
    for done in range(steps):
        for group, own in groups:
            group["lr"] = (rate if rate and own else own) * min(1, 2 * (1 - done / steps))
        yield
    for group, own in groups:
        group["lr"] = own


@contextmanager
def quickened(agent: Algo, data: Transitions) -> Iterator[None]:
    """The agent, ready to take native steps on this data."""
    impl, nets = agent.impl, networks(agent)
    with ExitStack() as stack:
        if isinstance(agent, BEAR):
            stack.enter_context(constrained(agent))
        if isinstance(agent, PRDC):  # its own `fit` lists the pairs that the policy is held near
            every = data[:]
            impl._nbsr.fit(torch.hstack([agent.config.beta * every.observations, every.actions]).cpu().numpy())
        for wrapper in optimisers(agent).values():
            if type(wrapper.optim) is torch.optim.Adam:
                stack.enter_context(overriding(wrapper, **_lean(wrapper)))
        if hasattr(impl, "update_critic_target"):
            sync, update = _soft_sync(nets, ["q_funcs"], agent.config.tau), _sparing_the_critics(agent)
            stack.enter_context(overriding(impl, update_actor=update, update_critic_target=sync))
        if hasattr(impl, "update_actor_target"):
            sync = _soft_sync(nets, ["policy", "perturbation"], agent.config.tau)
            stack.enter_context(overriding(impl, update_actor_target=sync))
        in_one_part = isinstance(agent.observation_shape[0], int)
        if isinstance(agent, BCQ) and in_one_part and _can_split(decoder := nets["vae_decoder"]):
            stack.enter_context(overriding(decoder, forward=partial(_in_pieces, decoder.forward)))
        yield


def _can_split(net: torch.nn.Module) -> bool:
    on_cpu = not next(net.parameters()).is_cuda
    return on_cpu and not any(isinstance(part, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d) for part in net.modules())


def _in_pieces(decode: Callable, states: torch.Tensor, latent: torch.Tensor, *rest: Any) -> torch.Tensor:
    """BCQ decodes 100 candidates for each state. All at once, their activations overflow the processor's cache."""
    return torch.cat([decode(*piece, *rest) for piece in zip(states.split(PIECE), latent.split(PIECE), strict=True)])


def _lean(wrapper: OptimizerWrapper) -> dict[str, Callable[[], None]]:
    (group,) = wrapper.optim.param_groups

    def zero_grad() -> None:
        for parameter in group["params"]:
            parameter.grad = None

    plain = not (wrapper._clip_grad_norm or wrapper._lr_scheduler)
    return {"zero_grad": zero_grad, "step": partial(fused_step, wrapper.optim) if plain else wrapper.step}


def _sparing_the_critics(agent: Algo) -> Callable[[Any], dict[str, float]]:
    """The actor's step needs no gradient for the critics' weights. Some algorithms also read only the first critic."""
    impl, weights = agent.impl, list(agent.impl.modules.q_funcs.parameters())
    native, every = impl.update_actor, impl._q_func_forwarder
    first = ContinuousEnsembleQFunctionForwarder(every.forwarders[:1], impl.action_size)

    def use(critics: Any, trainable: bool) -> None:
        impl._q_func_forwarder = critics
        for weight in weights:
            weight.requires_grad = trainable

    def update_actor(batch: Any) -> dict[str, float]:
        use(first if isinstance(agent, TD3PlusBC | BCQ | PLAS) else every, trainable=False)
        try:
            return native(batch)
        finally:
            use(every, trainable=True)

    return update_actor


def _soft_sync(nets: dict[str, torch.nn.Module], names: list[str], tau: float) -> Callable[[], None]:
    targets, sources = (
        [weight.data for name in names if name in nets for weight in nets[prefix + name].parameters()]
        for prefix in ("targ_", "")
    )
    return lambda: torch._foreach_lerp_(targets, sources, tau)


def constrained(agent: Algo) -> AbstractContextManager[Any]:
    """Make BEAR's constraint take effect.

    d3rlpy 2.8.0 steps the Lagrange weight α by back-propagating the negated MMD loss, into the policy's gradients too.
    That cancels the MMD term of the actor's loss, so after the warm-up nothing holds the policy near the data.
    It also gives α the actor's learning rate.
    """
    modules = agent.impl.modules
    (log_alpha,) = modules.log_alpha.parameters()

    def update_alpha(mmd_loss: torch.Tensor) -> None:
        log_alpha.grad = -mmd_loss.detach().reshape_as(log_alpha)  # the loss is exp(log α)·x, its own derivative
        modules.alpha_optim.optim.param_groups[0]["lr"] = agent.config.alpha_learning_rate
        modules.alpha_optim.step()
        log_alpha.data.clamp_(-5, 10)

    return overriding(agent.impl, update_alpha=update_alpha)
