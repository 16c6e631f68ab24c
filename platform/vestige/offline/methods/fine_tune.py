"""Train on, without the forgotten trajectories."""

from vestige.offline.methods.request import Request, Steps


def fine_tune(request: Request) -> Steps:
    yield from request.train(request.transitions(request.retained), request.steps)
