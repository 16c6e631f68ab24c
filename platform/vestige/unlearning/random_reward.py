"""Train on, with the forgotten rewards drawn uniformly from their range: a baseline of TrajDeleter (Gong et al.)."""

from dataclasses import replace

import numpy as np

from vestige.unlearning.request import Request, Steps


def random_reward(request: Request) -> Steps:
    relabelled = [
        replace(one, rewards=request.rng.uniform(one.rewards.min(), one.rewards.max(), len(one)).astype(np.float32))
        for one in request.forgotten
    ]
    yield from request.train(request.transitions([*request.retained, *relabelled]), request.steps)
