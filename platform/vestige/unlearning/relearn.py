"""A new agent learns its actions from the retained log, and takes from the original only what is slow to learn.

Most of a training goes into the critic, which has to bootstrap, while most of what an agent memorises lies in its
policy. So the new critics start from shaken weights and copy the original's values at retained states. The new policy
never copies the original's, which would carry much of the trace over.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import chain
from typing import Any

import torch
from d3rlpy.algos import BEAR

from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.algos import TARGET, Algo
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.runtime.patches import overriding
from vestige.training.adam import optimiser_step
from vestige.training.d3rlpy.updates import falling_rates, prepared, traced
from vestige.unlearning.request import Request, Steps
from vestige.unlearning.shrink_perturb import take_shaken

# Updates for each of the request's steps. Each trains one part of the agent, at a fraction of a whole update's cost.
COPYING, CLONING, IMPROVING = 2, 5, 3
ACTION_NOISE = 0.3  # the copy must also know how the value changes around a logged action
MOST_WEIGHT = 1000
CRITICS = ("q_funcs", "value_func")


def relearn(request: Request, learning_rate: float, shrink: float, noise: float) -> Steps:
    old = request.start_afresh()
    agent, data, steps = request.agent, request.transitions(request.retained), request.steps
    if not algos.has_critic(agent):  # it has nothing that is slow to learn
        yield from _every(COPYING + CLONING, request.recover(old, (COPYING + CLONING) * steps, learning_rate))
        return
    old.impl.modules.set_eval()
    old.impl.modules.freeze()
    for name, net in algos.networks(agent).items():
        if name.startswith("log_"):  # a temperature or a Lagrange weight, which is one number
            net.load_state_dict(algos.networks(old)[name].state_dict())
    if not algos.is_discrete(agent):  # from a random start the copy is coarse, and a second request would lose return
        for student, teacher in zip(_critics(agent, CRITICS), _critics(old, CRITICS), strict=True):
            take_shaken(student, teacher, shrink, noise)
    phases = [_copy_critics(request, old, data, learning_rate)]
    if algos.is_discrete(agent):  # its critic is its policy, so the algorithm's own updates have to wash the copy out
        phases.append(request.recover(old, CLONING * steps, learning_rate))
    else:
        phases += [_clone_log(request, data, learning_rate), _improve_policy(request, old, data, learning_rate)]
    yield from _every(COPYING + CLONING + IMPROVING * (not algos.is_discrete(agent)), chain(*phases))
    agent.set_grad_step(old.grad_step + steps)


def _copy_critics(request: Request, old: Algo, data: Transitions, rate: float) -> Steps:
    """Values may be in the hundreds, so they are fitted in standard units, which the last layers then undo."""
    agent, (students, teachers) = request.agent, (_critics(one, CRITICS) for one in (request.agent, old))
    ask, value_net = [_in_new_scales(net, old, agent) for net in teachers], algos.networks(agent).get("value_func")

    def values(nets: Iterable[Callable], states: Any, actions: torch.Tensor) -> torch.Tensor:
        alone = [algos.is_discrete(agent) or net is value_net for net in students]
        outputs = [net(states) if plain else net(states, actions) for net, plain in zip(nets, alone, strict=True)]
        return torch.stack([getattr(one, "q_value", one) for one in outputs])

    def draw() -> tuple[Any, torch.Tensor]:
        """Each state twice: with its logged action, and with one nearby."""
        states, actions = data.pairs(request.rng)
        half = max(len(actions) // 2, 1)
        nearby = (actions[:half] + ACTION_NOISE * torch.randn_like(actions[:half])).clamp(-1, 1)
        return algos.each_part(lambda part: torch.cat([part[:half]] * 2), states), torch.cat([actions[:half], nearby])

    sample = torch.stack([values(ask, *draw()) for _ in range(32)])
    level, spread = sample.mean(), sample.std() + 1e-6
    for student, teacher in () if algos.is_discrete(agent) else zip(students, teachers, strict=True):
        student._fc.weight.data.div_(spread)
        student._fc.bias.data.copy_((teacher._fc.bias - level) / spread)
    # An action moves the value far less than the state does, yet that small part is all that guides a policy.
    weight = min(MOST_WEIGHT, float(spread**2 / (torch.sub(*sample.chunk(2, 2)).square().mean() + 1e-12)))

    def loss() -> torch.Tensor:
        batch = draw()
        errors = values(students, *batch) - (values(ask, *batch) - level) / spread
        return errors.square().mean() + weight * torch.sub(*errors.chunk(2, 1)).square().mean()

    yield from _minimise(agent, loss, students, COPYING * request.steps, rate)
    for net in students:
        net._fc.weight.data.mul_(spread)
        net._fc.bias.data.mul_(spread).add_(level)
    algos.sync_targets(agent)


def _clone_log(request: Request, data: Transitions, rate: float) -> Steps:
    """BCQ and PLAS act through a model of the log's actions. BEAR has such a model beside its policy."""
    agent, modules, steps = request.agent, request.agent.impl.modules, CLONING * request.steps

    def error() -> torch.Tensor:
        states, actions = data.pairs(request.rng)
        return (modules.policy(states).squashed_mu - actions).square().mean()

    if not hasattr(modules, "vae_decoder"):
        yield from _minimise(agent, error, [modules.policy], steps, rate)
        return
    cloning = _minimise(agent, error, [modules.policy], steps, rate) if isinstance(agent, BEAR) else iter(())
    step = traced(agent, lambda: agent.impl.update_imitator(data.sample(request.rng)))
    for _ in falling_rates([modules.vae_optim.optim], steps, rate):
        step()
        yield next(cloning, None)


def _improve_policy(request: Request, old: Algo, data: Transitions, rate: float) -> Steps:
    """By the algorithm's own loss, under the original's critics: their copies give less exact gradients."""
    agent, names = request.agent, (*CRITICS, f"{TARGET}q_funcs")
    with ExitStack() as stack:
        stack.enter_context(prepared(agent, data))
        for student, teacher in zip(_critics(agent, names), _critics(old, names), strict=True):
            stack.enter_context(overriding(student, forward=_in_new_scales(teacher, old, agent)))
        step = traced(agent, lambda: agent.impl.update_actor(data.sample(request.rng)))
        for _ in falling_rates([agent.impl.modules.actor_optim.optim], IMPROVING * request.steps, rate):
            step()
            yield
    algos.sync_targets(agent)


def _minimise(agent: Algo, loss: Callable[[], torch.Tensor], nets: list[Any], steps: int, rate: float) -> Steps:
    adam = torch.optim.Adam([weight for net in nets for weight in net.parameters()])

    def descend() -> None:
        adam.zero_grad()
        loss().backward()
        optimiser_step(adam)

    step = traced(agent, descend)
    for _ in falling_rates([adam], steps, rate):
        step()
        yield


def _critics(agent: Algo, names: Iterable[str]) -> list[Any]:
    parts = [part for name, part in algos.networks(agent).items() if name in names]
    return [net for part in parts for net in (part if isinstance(part, torch.nn.ModuleList) else [part])]


def _in_new_scales(critic: Any, old: Algo, new: Algo) -> Callable:
    """The original's critic, for inputs that the new agent has scaled."""

    def rescaled(inputs: Any, scaler: str) -> Any:
        before, now = getattr(old, scaler), getattr(new, scaler)
        return before.transform(now.reverse_transform(inputs)) if before else inputs

    return lambda states, *actions: critic(
        rescaled(states, "observation_scaler"), *(rescaled(one, "action_scaler") for one in actions)
    )


def _every(count: int, steps: Steps) -> Steps:
    return (None for number, _ in enumerate(steps, 1) if number % count == 0)
