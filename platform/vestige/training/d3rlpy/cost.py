"""What a training costs on a nominal laptop. It is worked out and never timed, so every machine plans the same."""

from math import ceil

import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from vestige.agents.d3rlpy import Blueprint, algos
from vestige.agents.d3rlpy.transitions import batches
from vestige.records.trajectories import Trajectories
from vestige.training.d3rlpy.updates import updates

CORES, OPERATIONS_PER_SECOND, SECONDS_BESIDE = 2, 5e10, 0.0015
PAST_WARM_UPS = 10**9


def seconds_per_update(blueprint: Blueprint, data: Trajectories) -> float:
    agent = algos.create(blueprint, 0)
    algos.fit_scalers(agent, data[:200])
    agent.set_grad_step(PAST_WARM_UPS)
    with FlopCounterMode(display=False) as counter:  # of two updates, since some step the actor every other time
        list(updates(agent, batches(agent, data[:20]), 2, np.random.default_rng(0), native=True))
    return SECONDS_BESIDE + counter.get_total_flops() / 2 / OPERATIONS_PER_SECOND


def wall_time(trainings: list[int], pace: float) -> float:
    return ceil(len(trainings) / CORES) * max(trainings, default=0) * pace
