"""What a method is given, and how it changes one of d3rlpy's losses for a while."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from d3rlpy.algos import BCQ, BEAR, DiscreteSAC
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.algos import Algo
from vestige.agents.d3rlpy.scalers import bounds_are_declared, unfitted
from vestige.agents.d3rlpy.settings import COUNTED_IN_STEPS
from vestige.agents.d3rlpy.transitions import Transitions, batches
from vestige.records.trajectories import Trajectory
from vestige.runtime.patches import overriding
from vestige.training.d3rlpy.updates import falling_rates, updates
from vestige_analysis.errors import UserError

Steps = Iterator[Any]
Change = Callable[[torch.Tensor, TorchMiniBatch], torch.Tensor]


@dataclass(eq=False)
class Request:
    agent: Algo  # a copy of the original, to be changed in place or replaced
    original: Callable[[], Algo]  # makes another copy
    retained: Sequence[Trajectory]
    forgotten: Sequence[Trajectory]
    steps: int
    rng: np.random.Generator
    keep_bounds: bool = True  # whether a new agent may take over an action scaler that looks declared
    native: bool = False  # a user's method may hook into d3rlpy in ways that the faster update would pass by
    checkpoints: Callable[[], list[Algo]] = field(default_factory=lambda: _undeclared)

    def transitions(self, trajectories: Sequence[Trajectory]) -> Transitions:
        return batches(self.agent, trajectories)

    def train(self, data: Transitions, steps: int) -> Steps:
        return updates(self.agent, data, steps, self.rng, self.native)

    def start_afresh(self) -> Algo:
        """Put an untrained agent, whose scalers hold only retained values, in the place of the one that is returned."""
        blueprint = algos.blueprint_of(old := self.agent)
        blueprint = unfitted(blueprint, self.keep_bounds and bounds_are_declared(blueprint, self.forgotten))
        self.agent = algos.create(blueprint, int(self.rng.integers(2**63)), old.impl.device != "cpu:0")
        algos.fit_scalers(self.agent, self.retained)
        return old

    def recover(self, old: Algo, steps: int, rate: float | None = None) -> Steps:
        """A training in small, on the retained trajectories: BEAR and PLAS warm up again, and DQN's target keeps up."""
        agent, share = self.agent, min(1, steps / max(old.grad_step, 1))
        counted = {name: value for name, value in vars(agent.impl).items() if name[1:] in COUNTED_IN_STEPS}
        rates = falling_rates([optimiser.optim for optimiser in algos.optimisers(agent).values()], steps, rate)
        with overriding(agent.impl, **{name: max(1, round(share * value)) for name, value in counted.items()}):
            for _ in zip(rates, self.train(self.transitions(self.retained), steps), strict=True):
                yield
        agent.set_grad_step(old.grad_step + self.steps)
        self.end_phase()

    def end_phase(self) -> None:
        """The DQN family syncs its target at long intervals, which a short phase may miss."""
        if hasattr(self.agent.impl, "update_target"):
            self.agent.impl.update_target()


def _undeclared() -> list[Algo]:
    raise UserError("a method that reads checkpoints must ask for them, as with @vestige.method(checkpoints=4)")


def has_actor(agent: Algo) -> bool:
    return hasattr(agent.impl, "compute_actor_loss")


def latent_for(agent: Algo, states: Any) -> torch.Tensor | None:
    """What BCQ decodes one candidate from, as in its own actor loss."""
    if not isinstance(agent, BCQ):
        return None
    first = states[0] if isinstance(states, list) else states
    return torch.randn(len(first), 2 * agent.action_size, device=first.device).clamp(-0.5, 0.5)


def policy_outputs(agent: Algo, states: Any, latent: torch.Tensor | None = None) -> torch.Tensor:
    """With a gradient: its actions, or if they are discrete a probability for each."""
    impl = agent.impl
    if isinstance(agent, DiscreteSAC):
        return impl.modules.policy(states).probs
    if algos.is_discrete(agent):
        return impl._q_func_forwarder.compute_expected_q(states).softmax(1)
    if isinstance(agent, BCQ):
        latent = latent_for(agent, states) if latent is None else latent
        return impl.modules.policy(states, impl.modules.vae_decoder(states, latent)).squashed_mu
    if isinstance(agent, BEAR):  # its best action carries no gradient
        return impl.modules.policy(states).squashed_mu
    return impl.inner_predict_best_action(states)


def changed(agent: Algo, part: Literal["actor", "critic"], change: Change) -> AbstractContextManager[Any]:
    """Each loss is still called once a step, since some step optimisers too. The DQN family has one for both parts."""
    name = f"{part}_loss" if has_actor(agent) else "loss"
    native = getattr(agent.impl, f"compute_{name}")

    def compute(batch: TorchMiniBatch, *others: Any) -> Any:
        losses = native(batch, *others)
        if isinstance(losses, torch.Tensor):
            return change(losses, batch)
        if isinstance(losses, dict):  # as discrete SAC's actor gives them
            return losses | {"loss": change(losses["loss"], batch)}
        return replace(losses, **{name: change(getattr(losses, name), batch)})

    return overriding(agent.impl, **{f"compute_{name}": compute})
