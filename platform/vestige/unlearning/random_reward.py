"""Train on, with the forgotten rewards drawn uniformly from their range: a baseline of TrajDeleter (Gong et al.)."""

from dataclasses import replace

import numpy as np

from vestige.unlearning.request import Request, Steps


def random_reward(request: Request) -> Steps:
    relabelled = [
        replace(
            episode,
            rewards=request.rng.uniform(episode.rewards.min(), episode.rewards.max(), len(episode)).astype(np.float32),
        )
        for episode in request.forgotten
    ]
    yield from request.train(request.transitions([*request.retained, *relabelled]), request.steps)
