"""vestige run leaderboard --set methods=my_method:rewind --set parameters.rewind.to=1"""

from typing import Literal

import vestige


@vestige.method(checkpoints=4)
def rewind(request, to: Literal[0, 1, 2, 3] = 1):
    """Go back to an early checkpoint, and train on from there without the forgotten trajectories."""
    request.agent = request.checkpoints()[to]
    yield from request.train(request.transitions(request.retained), request.steps)
