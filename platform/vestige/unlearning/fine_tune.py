"""Train on, without the forgotten trajectories: a baseline of TrajDeleter (Gong et al.)."""

from vestige.unlearning.request import Request, Steps


def fine_tune(request: Request) -> Steps:
    yield from request.train(request.transitions(request.retained), request.steps)
