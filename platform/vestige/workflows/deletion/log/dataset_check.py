"""Stop a request whose dataset the agent never trained on. Its record would vouch for the wrong data.

An agent may follow its own log poorly, if it has hardly trained or leaves the log on purpose. So it is held against a
reference, which is an agent that has just been trained on this dataset in the same way.
"""

from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces

from vestige.agents.agent import Agent
from vestige.agents.on_log import action_errors, ask_log, best_actions
from vestige.records.trajectories import Trajectories
from vestige.runtime.scheduler import Scheduler
from vestige.workflows.deletion.log.references import CALIBRATOR_STEPS
from vestige.workflows.deletion.log.removal import retraining
from vestige.workflows.deletion.log.request import LogRequest
from vestige.workflows.evaluate.probing import squared_td_errors
from vestige_analysis.errors import UserError
from vestige_analysis.stats.fit import clearly_worse, follows

STEPS = 5000  # of the log, at which the agents are asked
# Gaps in the share that is explained. The narrow one is for an agent that is no better than chance.
WIDE_GAP, NARROW_GAP = 0.25, 0.1
GOOD_FIT, TD_RATIO = 0.75, 10
ADVICE = (
    "Name the log that it trained on, with its columns in the order and units of training. If this is that log, "
    "measure the agent's action error in your own code, and pass it as --expected-error"
)
FEWEST_UPDATES = 200  # before which an agent's error is mostly that of its first, random weights


@dataclass(frozen=True, eq=False)
class Fit:
    errors: np.ndarray  # at each step
    explained: float  # the share of a constant action's error that the agent avoids, which is R² if continuous
    follows: bool


def check_before_training(request: LogRequest, scheduler: Scheduler, retrains: bool) -> None:
    """It trains a short reference, unless the agent fits well, or the request `retrains` it anyway."""
    if not _is_in_doubt(request) or _is_expected(request, original := _fit(request, _agent(request))):
        return
    short = 0 < request.original.length["steps"] <= CALIBRATOR_STEPS
    if not request.original.imitates:
        settled = retrains or not short
    elif retrains:
        settled = original.follows and (original.explained > 0 or not short)
    else:
        settled = original.explained > GOOD_FIT
    if not settled:
        (reference,) = scheduler.complete_each("Checking the dataset", retraining(request, CALIBRATOR_STEPS)).values()
        check_against(request, request.original.trainer().open(reference, request.retained))


def check_against(request: LogRequest, reference: Agent) -> None:
    if not _is_in_doubt(request) or _is_expected(request, original := _fit(request, _agent(request))):
        return
    if not request.original.imitates:
        _check_critic(request, reference)
        return
    theirs = _fit(request, reference)
    gap = theirs.explained - max(original.explained, 0)
    unlike = gap > max(theirs.explained / 2, NARROW_GAP if not original.follows else WIDE_GAP)
    settled = not (request.original.choices or 0 < request.original.length["steps"] < FEWEST_UPDATES)
    if settled and not original.follows and theirs.explained > -NARROW_GAP:  # it learned actions that are not here
        unlike |= theirs.explained - original.explained > WIDE_GAP
    if unlike and clearly_worse(original.errors, theirs.errors):
        raise UserError(
            f"the agent does not seem to have trained on {request.origin}: its actions have an error of "
            f"{original.errors.mean():.3g} there, and those of an agent that was just trained on it "
            f"{theirs.errors.mean():.3g}. {ADVICE}"
        )


def _check_critic(request: LogRequest, reference: Agent) -> None:
    """Such an agent's actions follow the log or not by the luck of its seed."""
    own, theirs = (squared_td_errors(agent, _sample(request)) for agent in (_agent(request), reference))
    if own is not None and theirs is not None and (ratio := np.exp(own.mean() - theirs.mean())) > TD_RATIO:
        raise UserError(
            f"the agent does not seem to have trained on {request.origin}: its squared TD error there is "
            f"{ratio:.3g} times that of an agent that was just trained on it. {ADVICE}"
        )


def _agent(request: LogRequest) -> Agent:
    return request.on_log(request.original.saved)


def _sample(request: LogRequest) -> Trajectories:
    return request.retained[:: -(-request.retained.lengths.sum() // STEPS)]


def _is_in_doubt(request: LogRequest) -> bool:
    """A ledger or an ensemble lists what the agent trained on."""
    return not (request.ledger.requests or request.original.saved.ensemble)


def _is_expected(request: LogRequest, fit: Fit) -> bool:
    expected = request.options.expected_error
    return expected is not None and not clearly_worse(fit.errors, expected)


def _fit(request: LogRequest, agent: Agent) -> Fit:
    episodes = agent.as_fed(_sample(request))
    logged, choices = episodes.steps("actions"), request.original.choices
    torch.default_generator.manual_seed(0)  # BCQ and BEAR draw candidates
    chosen = best_actions(agent, ask_log(agent, episodes, episodes.steps("observations")))
    chosen, space = chosen.reshape(logged.shape), spaces.Discrete(choices) if choices else spaces.Box(-1, 1)
    constant = np.bincount(logged.ravel().astype(int)).argmax() if choices else logged.mean(0)
    errors, plain = (action_errors(own, logged, space) for own in (chosen, np.full_like(logged, constant)))
    explained = 1 - errors.mean() / plain.mean() if plain.any() else 0
    return Fit(errors, float(explained), follows(chosen, logged, bool(choices)))
