"""`actor-only`: the plainest answer to an attack on the critic."""

from vestige.training.ppo.defence import Defence


class ActorOnly(Defence):
    """The agent trains as usual, and its critic is not released."""

    access = "probabilities"
