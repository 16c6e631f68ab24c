"""The step in which a student copies a teacher's policy."""

from typing import TYPE_CHECKING

import numpy as np

from vestige.agents.agent import Arrays

if TYPE_CHECKING:
    from vestige.agents.ppo.module import ActorCritic
    from vestige.training.ppo.learner import Gradients, PPOLearner

ADVICE = "advice"  # the column of what the teacher would do


def advice_of(teacher: "ActorCritic", columns: Arrays) -> np.ndarray:
    from vestige.agents.ppo.direct_network import DirectNetwork
    from vestige.agents.ppo.module import VIEW_INDEX

    return teacher.policy.probabilities(DirectNetwork(teacher).actor()(columns["obs"]))[columns[VIEW_INDEX]]


def imitate(learner: "PPOLearner", batch: Arrays, with_critic: bool = True) -> "Gradients":
    """The actor follows the teacher's, by cross-entropy (squared error if continuous). The critic learns as usual."""
    from vestige.agents.ppo.module import FEATURES, VIEW_INDEX

    outputs, values = learner.network.forward(batch[FEATURES])
    index, output_grads = batch[VIEW_INDEX], np.zeros_like(outputs)
    own = learner.actor_critic.policy.probabilities(outputs)
    np.add.at(output_grads, index, (own[index] - batch[ADVICE]) / len(index))
    learner.network.backward(output_grads, learner.grads(batch, outputs, values)[1] if with_critic else 0 * values)
    return learner.network_gradient()
