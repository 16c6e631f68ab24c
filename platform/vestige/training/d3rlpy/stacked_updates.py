"""d3rlpy's updates of BC, TD3+BC and IQL for a stack of agents, with the gradients worked out by hand.

Every tensor has the shape (agents, rows, columns). The agents share a config, and nothing else.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from d3rlpy.models import torch as models
from torch import Tensor, nn

from vestige.agents.d3rlpy.algos import Algo, networks, optimisers
from vestige.training.d3rlpy.stacked_networks import StackedAdam, StackedMLP, stacked

Losses = dict[str, Tensor]  # for each agent
ENCODERS = models.VectorEncoder, models.VectorEncoderWithAction
HEADS = models.DeterministicPolicy, models.NormalPolicy, models.ContinuousMeanQFunction, models.ValueFunction


class Batch(NamedTuple):
    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    terminals: Tensor
    intervals: Tensor


class _Stack:
    def __init__(self, agents: Sequence[Algo]) -> None:
        self.agents, self.impl = agents, agents[0].impl

    def network(self, name: str) -> StackedMLP:
        return StackedMLP([getattr(agent.impl.modules, name) for agent in self.agents])

    def ensemble(self, name: str) -> list[StackedMLP]:
        return [*map(StackedMLP, zip(*(getattr(agent.impl.modules, name) for agent in self.agents), strict=True))]

    def adam(self, name: str, *parts: Any) -> StackedAdam:
        adams = [getattr(agent.impl.modules, name).optim for agent in self.agents]
        return StackedAdam(adams, [own for part in parts for own in part.parameters], _tensors(parts))

    def update(self, batch: Batch) -> Losses:
        raise NotImplementedError


class _BC(_Stack):
    def __init__(self, agents: Sequence[Algo]) -> None:
        super().__init__(agents)
        self._policy = self.network("imitator")
        self._adam = self.adam("optim", self._policy)

    def update(self, batch: Batch) -> Losses:
        actions = self._policy(batch.observations).tanh_()
        errors = actions - batch.actions
        self._adam.step(self._policy.backward(errors * (2 / errors[0].numel()) * (1 - actions.square())))
        return {"loss": _mean(errors.square())}


class _ActorCritic(_Stack):
    def __init__(self, agents: Sequence[Algo]) -> None:
        super().__init__(agents)
        self.policy, self.critics, self.targets = (
            self.network("policy"),
            *map(self.ensemble, ("q_funcs", "targ_q_funcs")),
        )

    def least_target(self, pairs: Tensor) -> Tensor:
        return torch.stack([target(pairs) for target in self.targets]).amin(0)

    def critic_grads(self, batch: Batch, pairs: Tensor, onward: Tensor) -> tuple[list[Tensor], Tensor]:
        """With the loss. `onward` is the value of each next state."""
        goals = batch.rewards + self.impl._gamma**batch.intervals * onward * (1 - batch.terminals)
        grads, losses = [], []
        for critic in self.critics:
            errors = critic(pairs).sub_(goals)
            grads += critic.backward(errors * (2 / errors.shape[1]))
            losses.append(_mean(errors.square()))
        return grads, sum(losses[1:], losses[0])

    def follow(self, targets: Sequence[StackedMLP], sources: Sequence[StackedMLP]) -> None:
        torch._foreach_lerp_(_tensors(targets), _tensors(sources), self.impl._tau)


class _TD3PlusBC(_ActorCritic):
    def __init__(self, agents: Sequence[Algo]) -> None:
        super().__init__(agents)
        self._target_policy, self._losses = self.network("targ_policy"), Losses()
        self._actor_adam, self._critic_adam = (
            self.adam("actor_optim", self.policy),
            self.adam("critic_optim", *self.critics),
        )

    def update(self, batch: Batch) -> Losses:
        impl, states, later = self.impl, batch.observations, batch.next_observations
        # An agent alone draws from PyTorch's own generator, as in d3rlpy. In a stack each must have its own.
        draws = [torch.randn(batch.actions.shape[1:], generator=getattr(agent, "noise", None)) for agent in self.agents]
        noise = impl._target_smoothing_sigma * torch.stack(draws).to(states.device)
        noise.clamp_(-impl._target_smoothing_clip, impl._target_smoothing_clip)
        onward = self.least_target(torch.cat([later, self._target_policy(later).tanh_().add_(noise).clamp_(-1, 1)], 2))
        grads, self._losses["critic_loss"] = self.critic_grads(batch, torch.cat([states, batch.actions], 2), onward)
        self._critic_adam.step(grads)
        if self.agents[0].grad_step % impl._update_actor_interval == 0:
            actions = self.policy(states).tanh_()
            values, errors = self.critics[0](torch.cat([states, actions], 2)), actions - batch.actions
            weight = impl._alpha / _mean(values.abs())
            by_value = (weight / -values.shape[1])[:, None, None].expand_as(values)
            by_action = self.critics[0].input_grad(by_value)[..., states.shape[2] :] + errors * (2 / errors[0].numel())
            self._actor_adam.step(self.policy.backward(by_action * (1 - actions.square())))
            self.follow([*self.targets, self._target_policy], [*self.critics, self.policy])
            self._losses["actor_loss"] = _mean(errors.square()) - weight * _mean(values)
        return self._losses


class _Spread:
    """The parameter behind the log spreads of IQL's policy."""

    def __init__(self, agents: Sequence[Algo]) -> None:
        self.parameters = [[agent.impl.modules.policy._logstd for agent in agents]]
        self.tensors = [*map(stacked, self.parameters)]


class _IQL(_ActorCritic):
    def __init__(self, agents: Sequence[Algo]) -> None:
        super().__init__(agents)
        self._value, self._spread = self.network("value_func"), _Spread(agents)
        self._actor_adam = self.adam("actor_optim", self.policy, self._spread)
        self._critic_adam = self.adam("critic_optim", *self.critics, self._value)

    def update(self, batch: Batch) -> Losses:
        impl, states, rows = self.impl, batch.observations, batch.rewards.shape[1]
        pairs = torch.cat([states, batch.actions], 2)
        grads, critic_loss = self.critic_grads(batch, pairs, self._value(batch.next_observations))
        gaps = (q_values := self.least_target(pairs)) - self._value(states)
        leaning = gaps * (impl._expectile - (gaps < 0).float()).abs()
        self._critic_adam.step(grads + self._value.backward(leaning * (-2 / rows)))

        weights = (impl._weight_temp * (q_values - self._value(states))).exp().clamp(max=impl._max_weight) / rows
        least, most = impl.modules.policy._min_logstd, impl.modules.policy._max_logstd
        share = self._spread.tensors[0].sigmoid()
        log_spreads, means = least + share * (most - least), self.policy(states).tanh_()
        scores = (batch.actions - means) * (precision := (-log_spreads).exp())
        by_spread = (weights * (1 - scores.square())).sum(1, keepdim=True) * (most - least) * share * (1 - share)
        self._actor_adam.step([*self.policy.backward(-weights * scores * precision * (1 - means.square())), by_spread])
        self.follow(self.targets, self.critics)
        actor_loss = (weights * (scores.square() / 2 + log_spreads + np.log(2 * np.pi) / 2)).sum((1, 2))
        return {"critic_loss": critic_loss + _mean(leaning * gaps), "actor_loss": actor_loss}


STACKS: dict[str, type[_Stack]] = {"BCImpl": _BC, "TD3PlusBCImpl": _TD3PlusBC, "IQLImpl": _IQL}


def can_stack(agent: Algo) -> bool:
    """Whether it is one of the three, with plain ReLU networks and plain Adam, and no part of it is replaced."""
    impl = agent.impl
    if type(impl).__name__ not in STACKS or getattr(impl, "_policy_type", "deterministic") != "deterministic":
        return False
    parts = [part for network in networks(agent).values() for part in network.modules()]
    layers = [[*map(type, part)] for part in parts if isinstance(part, nn.Sequential)]
    adams = optimisers(agent).values()
    return (
        {*map(type, parts)} <= {*ENCODERS, *HEADS, nn.ModuleList, nn.Sequential, nn.Linear, nn.ReLU}
        and all(kinds == [nn.Linear, nn.ReLU] * (len(kinds) // 2) for kinds in layers)
        and all(type(one.optim) is torch.optim.Adam and not one.optim.defaults["amsgrad"] for one in adams)
        and not any(one._clip_grad_norm or one._lr_scheduler for one in adams)
        and not any(hasattr(type(impl), name) for name in vars(impl) if not name.startswith("_"))
    )


def stacked_updates(
    agents: Sequence[Algo], data: Sequence[Any], steps: int, rngs: Sequence[np.random.Generator]
) -> Iterator[Losses]:
    """Each agent learns from its own `data`, sampled with its own generator. They are at the same step."""
    stack = STACKS[type(agents[0].impl).__name__](agents)
    for _ in range(steps):
        batches = [own.sample(rng) for own, rng in zip(data, rngs, strict=True)]
        losses = stack.update(Batch(*(torch.stack([getattr(one, name) for one in batches]) for name in Batch._fields)))
        for agent in agents:
            agent.set_grad_step(agent.grad_step + 1)
        yield losses


def _tensors(parts: Sequence[Any]) -> list[Tensor]:
    return [tensor for part in parts for tensor in part.tensors]


def _mean(values: Tensor) -> Tensor:
    return values.flatten(1).mean(1)
