"""Question the agents about the episodes. It runs in the driver, so that no answer is stored."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from vestige.agents.agent import Arrays
from vestige.agents.d3rlpy import algos
from vestige.agents.d3rlpy.ensemble import Ensemble
from vestige.agents.d3rlpy.saved import SavedAgent
from vestige.agents.d3rlpy.scalers import holds_forgotten_value
from vestige.probes.fits import fits
from vestige.probes.logged import log_signals, one_hot, step_answers, with_answers
from vestige.probes.rollouts import log_episodes
from vestige.records.tasks import Task
from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry
from vestige.workflows.deletion.request import DeletionRequest
from vestige_analysis.attacks.alignment import LoggedSteps
from vestige_analysis.results import DeletionFindings
from vestige_analysis.signals import Shadow, Signals
from vestige_analysis.verdicts.verification import among_members, judge_request

RETAINED_SAMPLE, ROLLOUTS, ATTACK_STREAM = 100, 20, 3


def held_out(request: DeletionRequest) -> Trajectories:
    return request.held_out.usable if request.held_out else Trajectories([])


def units(request: DeletionRequest) -> np.ndarray:
    """For the forgotten and then the held-out episodes: their owners, where both sides have several."""
    owners = [[*map(side.owners.get, side.ids)] for side in (request.forgotten, held_out(request))]
    names = [f"{number} {name}" for number, side in enumerate(owners) for name in side]
    by_owner = all(None not in side and len(set(side)) > 1 for side in owners)
    return np.unique(names, return_inverse=True)[1] if by_owner else np.arange(len(names))


def examine(request: DeletionRequest, unlearned: SavedAgent, references: Sequence[Entry]) -> DeletionFindings:
    """Without references, only the agreement and the return are measured."""
    forgotten, others = (side if references else side[:0] for side in (request.forgotten, held_out(request)))
    pool = forgotten + others + Trajectories(sorted(request.retained, key=lambda one: one.id)[:RETAINED_SAMPLE])
    first, suspects = request.original.first.agent, {"original": request.original, "unlearned": unlearned}
    choices, states = first.action_size * algos.is_discrete(first), pool.steps("observations")
    actions = one_hot(pool.steps("actions"), choices)
    steps = LoggedSteps(pool.lengths, len(forgotten), len(others), states, actions, choices > 0)

    def opened(who: str | int) -> Ensemble:
        agent = suspects[who].acting if isinstance(who, str) else Ensemble([algos.unpack(references[who])])
        torch.default_generator.manual_seed(0)  # BCQ and BEAR draw candidates
        return agent

    everyone: list[str | int] = [*suspects, *range(len(references))]
    answers = {who: step_answers(opened(who), pool, choices) for who in everyone}
    returns = {who: _returns(request.task, saved) for who, saved in suspects.items()} if request.task else None
    attacked = {}
    if request.attacks and references:
        log = log_signals(pool, choices, first.gamma)
        signals = {who: with_answers(log, fits(opened(who).agents[0], pool)[0], answers[who]) for who in everyone}
        attacked = _attack(request, steps, signals, [np.isin(pool.ids, one.facts["saw"]) for one in references])
    known = [answers.pop(number) for number in range(len(references))]
    matched = (units(request), (forgotten + others).features()) if others else None
    kept_value = bool(forgotten) and holds_forgotten_value(unlearned.blueprint, forgotten, request.retained)
    return judge_request(steps, answers, known, attacked, matched, returns, kept_value)


def _attack(
    request: DeletionRequest, steps: LoggedSteps, signals: Mapping[str | int, Signals], member: list[np.ndarray]
) -> dict[str | int, Arrays]:
    """The references are the shadows. Each of them is attacked too, with the others, to show what no trace is like."""
    seed, retained = derived(request.options.seed, ATTACK_STREAM), np.arange(len(steps.lengths)) >= steps.audited
    found: dict[str | int, Arrays] = {who: {} for who in signals if isinstance(who, str) or not steps.held_out}
    for who, attack in itertools.product(found, request.attacks):
        shadows = [Shadow(signals[number], own) for number, own in enumerate(member) if number != who]
        (scores,), own = attack(shadows, [signals[who]], seed).values, retained if isinstance(who, str) else member[who]
        ranks = scores[: steps.audited] if steps.held_out else among_members(scores, steps.forgotten, own)
        found[who][attack.name] = ranks
    return found


def _returns(task: Task, saved: SavedAgent) -> np.ndarray:
    played = log_episodes(Ensemble(saved.acting.agents, actions_only=True), task, range(ROLLOUTS))
    return np.array([one.total_reward for one in played])
