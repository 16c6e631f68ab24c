"""d3rlpy's own update, traced once and then replayed, with one fault of BEAR's mended."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from d3rlpy.algos import BEAR, PRDC
from d3rlpy.optimizers import OptimizerWrapper
from torch import Tensor

from vestige.agents.d3rlpy import encoders
from vestige.agents.d3rlpy.algos import Algo, is_transformer, networks, optimisers
from vestige.agents.d3rlpy.transitions import batches
from vestige.records.trajectories import Trajectories
from vestige.runtime.patches import overriding, unchecked_distributions
from vestige.runtime.tracing import Traced, each_time
from vestige.runtime.tracing.stacks import stack_weights
from vestige.training.adam import optimiser_step

# All that d3rlpy's updates do with the number of the step: take it modulo an interval, or compare it with a warm-up.
INTERVALS, WARM_UPS = ("_update_actor_interval", "_target_update_interval"), ("_warmup_steps", "_rl_start_step")


def updates_on(agent: Algo, trajectories: Trajectories, steps: int, rng: np.random.Generator) -> Iterator[Any]:
    return updates(agent, batches(agent, trajectories), steps, rng)


def updates(agent: Algo, data: Any, steps: int, rng: np.random.Generator, native: bool = False) -> Iterator[Any]:
    """Take steps on the agent's `batches`, and yield the losses of each. With `native`, nothing is traced."""
    if is_transformer(agent):
        yield from (agent.update(data.sample(rng)) for _ in range(steps))
    elif can_trace(agent) and not native:
        yield from traced_updates([agent], [data], steps, [rng])
    else:
        with prepared(agent, data):
            for _ in range(steps):
                losses = _update(agent, data, rng)
                agent.set_grad_step(agent.grad_step + 1)
                yield losses


def can_trace(agent: Algo) -> bool:
    """PRDC's update goes through NumPy, batch norm changes its statistics unseen, and a user's encoder may do both."""
    parts = (part for network in networks(agent).values() for part in network.modules())
    factories = (part for name, part in vars(agent.config).items() if name.endswith("encoder_factory"))
    return not (
        is_transformer(agent)
        or isinstance(agent, PRDC)
        or agent.compiled
        or any(factory.get_type() not in encoders.SHIPPED for factory in factories)
        or any(isinstance(part, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d) for part in parts)
    )


def traced_updates(
    agents: Sequence[Algo],
    data: Sequence[Any],
    steps: int,
    rngs: Sequence[np.random.Generator],
    generators: Sequence[torch.Generator] = (),
) -> Iterator[dict[str, Tensor]]:
    """Of agents with one config that are at the same step. Each has its own data, and its own value of each loss."""
    first, traces, losses = agents[0], dict[Any, Traced](), dict[str, Tensor]()
    if generators:
        stack_weights([torch.nn.ModuleDict(networks(agent)) for agent in agents])
    intervals, warm_ups = (
        [vars(first.impl)[n] for n in names if n in vars(first.impl)] for names in (INTERVALS, WARM_UPS)
    )
    for step in range(first.grad_step, first.grad_step + steps):
        phase = (*[step % interval == 0 for interval in intervals], *[step < warm_up for warm_up in warm_ups])
        if phase not in traces:
            own = zip(agents, data, rngs, strict=True)
            traces[phase] = Traced([partial(_recorded, it[0], partial(_update, *it)) for it in own], generators)
        losses |= traces[phase]()
        for agent in agents:
            agent.set_grad_step(step + 1)
        yield losses


def traced(agent: Algo, step: Callable[[], object]) -> Callable[[], object]:
    """Another step on the agent's networks, such as a part of its update."""
    return Traced([partial(_recorded, agent, step)]) if can_trace(agent) else step


def _update(agent: Algo, data: Any, rng: np.random.Generator) -> dict[str, float]:
    return agent.impl.update(data.sample(rng), agent.grad_step)


def _recorded(agent: Algo, step: Callable[[], object]) -> dict[str, Tensor]:
    """Take the step for the recorder. d3rlpy returns its losses as floats, so the tensors are caught on the way."""
    losses: dict[str, Tensor] = {}

    def catching(name: str, compute: Callable[[Any], Any], batch: Any) -> Any:
        computed = compute(batch)
        name = name.removeprefix("_compute_").removesuffix("grad") + "loss"
        parts = computed if isinstance(computed, Mapping) else vars(computed)
        losses.update({name: parts["loss"]} if isinstance(computed, Mapping) else parts)
        return computed

    gradients = {name: own for name, own in vars(agent.impl).items() if name.startswith("_compute_")}
    with ExitStack() as stack:
        stack.enter_context(unchecked_distributions())
        stack.enter_context(prepared(agent))
        stack.enter_context(overriding(agent.impl, **{n: partial(catching, n, own) for n, own in gradients.items()}))
        for wrapper in optimisers(agent).values():
            wrapper.optim.zero_grad()
            stack.callback(wrapper.optim.zero_grad)
            stack.enter_context(overriding(wrapper, step=partial(_step, wrapper)))
        step()
    return {name: loss for name, loss in losses.items() if name.endswith("loss")}


def _step(wrapper: OptimizerWrapper) -> None:
    plain = not (wrapper._clip_grad_norm or wrapper._lr_scheduler)
    optimiser_step(wrapper.optim, None if plain else partial(OptimizerWrapper.step, wrapper))


def falling_rates(adams: list[Any], steps: int, rate: float | None = None) -> Iterator[None]:
    """Yield before each step. The rates fall to 0 over the second half, so that the last updates add no noise."""
    groups = [(group, group.get("initial_lr", group["lr"])) for adam in adams for group in adam.param_groups]
    for done in range(steps):
        for group, own in groups:
            group["lr"] = (rate if rate and own else own) * min(1, 2 * (1 - done / steps))
        yield
    for group, own in groups:
        group["lr"] = own


def prepared(agent: Algo, data: Any = None) -> AbstractContextManager[Any]:
    """The agent, ready for its own updates on this data."""
    if isinstance(agent, PRDC):  # its own `fit` lists the pairs that the policy is held near
        every = data[:]
        agent.impl._nbsr.fit(torch.hstack([agent.config.beta * every.observations, every.actions]).cpu().numpy())
    return _constrained(agent) if isinstance(agent, BEAR) else nullcontext()


def _constrained(agent: Algo) -> AbstractContextManager[Any]:
    """Make BEAR's constraint take effect.

    d3rlpy 2.8.0 steps the Lagrange weight α by back-propagating the negated MMD loss, into the policy's gradients too.
    That cancels the MMD term of the actor's loss, so after the warm-up nothing holds the policy near the data.
    It also gives α the actor's learning rate.
    """
    modules = agent.impl.modules
    (log_alpha,) = modules.log_alpha.parameters()

    def update_alpha(mmd_loss: torch.Tensor) -> None:
        log_alpha.grad = -mmd_loss.detach().reshape_as(log_alpha)  # the loss is exp(log α)·x, its own derivative
        each_time(partial(modules.alpha_optim.optim.param_groups[0].update, lr=agent.config.alpha_learning_rate))
        modules.alpha_optim.step()
        log_alpha.data.clamp_(-5, 10)

    return overriding(agent.impl, update_alpha=update_alpha)
