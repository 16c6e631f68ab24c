"""Question the agents about the episodes. It runs in the driver, so that no answer is stored."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from vestige.agents.agent import Arrays
from vestige.agents.saved import Saved
from vestige.probes.logged import log_signals, one_hot, step_answers, with_answers
from vestige.probes.rollouts import log_episodes
from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry
from vestige.workflows.deletion.people import People, never_saw, sample_of_owners
from vestige.workflows.deletion.recipe import Made
from vestige.workflows.deletion.request import DeletionRequest
from vestige_analysis.attacks.alignment import LoggedSteps
from vestige_analysis.results import DeletionFindings
from vestige_analysis.signals import Shadow, Signals
from vestige_analysis.verdicts.person import STAGES, Person
from vestige_analysis.verdicts.verification import among_members, judge_request

RETAINED_SAMPLE, RETAINED_OWNERS, ROLLOUTS, ATTACK_STREAM = 100, 150, 20, 3


def held_out(request: DeletionRequest) -> Trajectories:
    return request.held_out.usable if request.held_out else Trajectories([])


def units(request: DeletionRequest) -> np.ndarray:
    """For the forgotten and then the held-out episodes: their owners, where both sides have several."""
    owners = [[*map(side.owners.get, side.ids)] for side in (request.forgotten, held_out(request))]
    names = [f"{number} {name}" for number, side in enumerate(owners) for name in side]
    by_owner = all(None not in side and len(set(side)) > 1 for side in owners)
    return np.unique(names, return_inverse=True)[1] if by_owner else np.arange(len(names))


def examine_each(
    request: DeletionRequest, unlearned: Saved, references: Mapping[int, Entry], trial: Entry | None = None
) -> Iterator[DeletionFindings]:
    """For each record. Without references, no trace is looked for. With a `trial`, they come in pairs."""
    suspects = {"original": request.original, "unlearned": unlearned}
    returns = {who: _returns(request, saved) for who, saved in suspects.items()} if request.task else None
    known = request.retained.where(name not in request.added for name in request.retained.ids) or request.retained
    sample = Trajectories(sorted(known, key=lambda one: one.id)[:RETAINED_SAMPLE])
    if not trial:
        yield from (_examine(one, suspects, sample, [*references.values()], returns) for one in request.each)
        return
    leaving, others = (
        sample_of_owners(request.forgotten, len(request.forgotten)),
        sample_of_owners(known, RETAINED_OWNERS),
    )
    people = People(request.recipe, leaving | others, references)
    scores = dict(zip(STAGES, map(people.scores, suspects.values()), strict=True))
    members = {test: own[len(leaving) :] for test, own in scores["before"].items()}
    for one in request.each:
        place = [*leaving].index(owner := one.forgotten.owners[one.forgotten.ids[0]])
        own = {stage: {test: float(each[place]) for test, each in scores[stage].items()} for stage in STAGES}
        strangers = [references[number] for number in never_saw(owner, references)]
        yield _examine(one, suspects, sample, strangers, returns, Person(own, members, trial.arrays))


def _examine(
    request: DeletionRequest,
    suspects: Mapping[str, Saved],
    sample: Trajectories,
    references: list[Entry],
    returns: Arrays | None,
    person: Person | None = None,
) -> DeletionFindings:
    recipe, forgotten, others = request.recipe, request.forgotten, held_out(request)[: None if references else 0]
    pool, choices = forgotten + others + sample, recipe.choices
    states, actions = pool.steps("observations"), one_hot(pool.steps("actions"), choices)
    steps = LoggedSteps(pool.lengths, len(forgotten), len(others), states, actions, choices > 0)
    everyone: dict[str | int, Made] = {**suspects, **dict(enumerate(references))}  # type: ignore[dict-item]
    answers = {who: step_answers(recipe.acting(agent), pool, choices) for who, agent in everyone.items()}
    attacked = {}
    if request.attacks and references:
        log = log_signals(pool, choices, recipe.gamma)
        signals = {who: with_answers(log, recipe.fits(agent, pool), answers[who]) for who, agent in everyone.items()}
        attacked = _attack(request, steps, signals, [np.isin(pool.ids, one.facts["saw"]) for one in references])
    known = [answers.pop(number) for number in range(len(references))]
    matched = (units(request), (forgotten + others).features()) if others else None
    kept_value = bool(references) and recipe.holds_forgotten_value(suspects["unlearned"], forgotten, request.retained)
    return judge_request(steps, answers, known, attacked, matched, returns, kept_value, person)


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


def _returns(request: DeletionRequest, saved: Saved) -> np.ndarray:
    assert request.task
    agent = request.recipe.playing(saved, request.task, max(one.total_reward for one in request.retained))
    return np.array([one.total_reward for one in log_episodes(agent, request.task, range(ROLLOUTS))])
