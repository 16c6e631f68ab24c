"""TrajDeleter (Gong, Li, Yao and Wang), as its slides state it.

It lowers the value of the forgotten states, and then pulls Q back on the retained ones.
The native loss is added to, never negated: its imitation terms would run away.
"""

import torch
from d3rlpy.algos import IQL, DiscreteSAC, TD3PlusBC
from d3rlpy.torch_utility import TorchMiniBatch

from vestige.agents.d3rlpy.algos import Algo, is_discrete
from vestige.unlearning.request import Request, Steps, changed, policy_outputs


def trajdeleter(request: Request, forgetting_steps: int, strength: float, anchor: float) -> Steps:
    agent, original = request.agent, request.original().impl
    retained, forgotten = request.transitions(request.retained), request.transitions(request.forgotten)

    def forgetting(loss: torch.Tensor, kept: TorchMiniBatch) -> torch.Tensor:
        values = _policy_value(agent, forgotten.sample(request.rng).observations)
        return loss + strength * _weight_of_q(agent, kept) * values.mean()

    def converging(loss: torch.Tensor, kept: TorchMiniBatch) -> torch.Tensor:
        actions = kept.actions.long() if is_discrete(agent) else kept.actions
        with torch.no_grad():
            before = original.inner_predict_value(kept.observations, actions)
        # The squared error stands in for the slides' sup-norm.
        return loss + anchor * (agent.impl.inner_predict_value(kept.observations, actions) - before).square().mean()

    with changed(agent, "actor", forgetting):
        yield from request.train(retained, forgetting_steps)
    request.end_phase()
    with changed(agent, "critic", converging):
        yield from request.train(retained, request.steps - forgetting_steps)
    request.end_phase()


def _policy_value(agent: Algo, states: torch.Tensor) -> torch.Tensor:
    """Q(s, π(s)), with a gradient."""
    impl = agent.impl
    if isinstance(agent, DiscreteSAC):
        return (impl.modules.policy(states).probs * impl._q_func_forwarder.compute_expected_q(states)).sum(1)
    actions = impl.inner_predict_best_action(states) if is_discrete(agent) else policy_outputs(agent, states)
    return impl.inner_predict_value(states, actions)


@torch.no_grad()
def _weight_of_q(agent: Algo, kept: TorchMiniBatch) -> torch.Tensor | float:
    """The weight that the native actor loss gives Q. IQL's has no such term, and gets a scale-free one."""
    if not isinstance(agent, TD3PlusBC | IQL):
        return 1.0
    return getattr(agent.config, "alpha", 1.0) / _policy_value(agent, kept.observations).abs().mean()
