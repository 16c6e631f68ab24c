"""An agent's discounted return as d3rlpy's fitted Q evaluation estimates it from a log, with no simulator."""

from dataclasses import replace

import numpy as np
import torch
from d3rlpy import ope
from d3rlpy.models import VectorEncoderFactory

from vestige.agents.agent import Agent
from vestige.agents.d3rlpy import Blueprint, algos
from vestige.agents.d3rlpy.transitions import Transitions
from vestige.agents.on_log import with_actions_of
from vestige.records.trajectories import Trajectories

COLUMNS = ("observations", "actions", "rewards")
LAYERS, BATCH, LEARNING_RATE = [128, 128], 256, 1e-3
HORIZONS, UPDATES = 3, 10  # the target is renewed for so many times the discount's horizon, after so many updates


def estimated_value(agent: Agent, log: Trajectories, clone: Blueprint, gamma: float) -> float | None:
    """The mean Q of its first actions. `clone` gives the shapes and scalers, so that any agent can be evaluated.

    None if the fit diverges, or no episode has a step whose next action is known.
    """
    if not (usable := [episode for episode in log if episode.terminated or len(episode) > 2]):
        return None
    # A cut-off episode ends a step early, where the agent has still been asked what it would do next.
    logged, chosen = (
        [
            one if one.terminated else replace(one, **{name: getattr(one, name)[: one.transitions] for name in COLUMNS})
            for one in own
        ]
        for own in (usable, with_actions_of(agent, Trajectories(usable)))
    )
    host = algos.create(clone, 0)
    algos.fit_scalers(host, logged)
    config = ope.FQEConfig(learning_rate=LEARNING_RATE, encoder_factory=VectorEncoderFactory(LAYERS), gamma=gamma)
    evaluation = (ope.DiscreteFQE if algos.is_discrete(host) else ope.FQE)(host, config)
    evaluation.create_impl(host.observation_shape, host.action_size)
    impl, rng = evaluation.impl, np.random.default_rng(0)
    steps, intended = Transitions(host, logged), Transitions(host, chosen)

    def typed(actions: torch.Tensor) -> torch.Tensor:
        return actions.long().ravel() if algos.is_discrete(host) else actions

    unit = float(np.abs(log.steps("rewards")).mean()) * 10 or 1  # values that a network can reach in so few updates
    horizon = min(1 / (1 - gamma + 1e-9), max(map(len, log)) if all(episode.terminated for episode in log) else 1000)
    for update in range(int(HORIZONS * horizon * UPDATES)):
        batch = steps[rows := rng.integers(len(steps), size=BATCH)]
        goal = impl.compute_target(batch, typed(intended[rows].next_actions))
        impl.modules.optim.zero_grad()
        impl.compute_loss(replace(batch, rewards=batch.rewards / unit), goal).backward()
        impl.modules.optim.step()
        if update % UPDATES == 0:
            impl.update_target()
    first = intended[np.cumsum([0, *Trajectories(chosen).lengths[:-1]])]
    with torch.no_grad():
        value = unit * float(impl.predict_value(first.observations, typed(first.actions)).mean())
    return value if np.isfinite(value) else None
