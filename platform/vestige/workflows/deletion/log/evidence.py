"""Question the agents about the episodes. It runs in the driver, so that no answer is stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vestige.agents.agent import Agent, Arrays
from vestige.agents.rollouts import log_episodes
from vestige.agents.saved import Saved
from vestige.records.trajectories import Trajectories
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.runtime.store import Entry
from vestige.workflows.deletion.log.people import sample_of_owners, score_people
from vestige.workflows.deletion.log.references import References, never_saw
from vestige.workflows.deletion.log.request import LogRequest
from vestige.workflows.evaluate.alignment import logged_steps, step_answers
from vestige.workflows.evaluate.probing import Probing, find_signals
from vestige.workflows.evaluate.run import evaluate
from vestige_analysis.evidence import DeletionEvidence, Evidence
from vestige_analysis.evidence.episodes import among_members, episode_evidence
from vestige_analysis.evidence.person import STAGES, Person

RETAINED_SAMPLE, RETAINED_OWNERS, ROLLOUTS, ATTACK_STREAM = 100, 150, 20, 3


def held_out(request: LogRequest) -> Trajectories:
    return request.held_out.usable if request.held_out else Trajectories([])


def units(request: LogRequest) -> np.ndarray:
    """For the forgotten and then the held-out episodes: their owners, where both sides have several."""
    owners = [[*map(side.owners.get, side.ids)] for side in (request.forgotten, held_out(request))]
    names = [f"{number} {name}" for number, side in enumerate(owners) for name in side]
    by_owner = all(None not in side and len(set(side)) > 1 for side in owners)
    return np.unique(names, return_inverse=True)[1] if by_owner else np.arange(len(names))


def examine_each(
    request: LogRequest, unlearned: Saved, references: References, trial: Entry | None, scheduler: Scheduler
) -> Iterator[DeletionEvidence]:
    """For each record. Without references, no trace is looked for. With a `trial`, they come in pairs."""
    original, files = request.original, {"original": request.original.saved, "unlearned": unlearned}
    suspects = {who: request.on_log(saved) for who, saved in files.items()}
    returns = {who: _returns(request, saved) for who, saved in files.items()} if request.task else None
    known = request.retained.where(name not in request.added for name in request.retained.ids) or request.retained
    sample = Trajectories(sorted(known, key=lambda episode: episode.id)[:RETAINED_SAMPLE])
    if trial:
        leaving = sample_of_owners(request.forgotten, len(request.forgotten))
        people = leaving | sample_of_owners(known, RETAINED_OWNERS)
        scores = dict(
            zip(STAGES, score_people(suspects, people, references, original.choices, scheduler).values(), strict=True)
        )
        members = {test: own[len(leaving) :] for test, own in scores["before"].items()}
    for part in request.each:
        numbers, person = sorted(references.specs), None
        if trial:
            place = [*leaving].index(owner := part.forgotten.owners[part.forgotten.ids[0]])
            own = {stage: {test: float(each[place]) for test, each in scores[stage].items()} for stage in STAGES}
            numbers, person = never_saw(owner, references), Person(own, members, trial.arrays)
        kept_value = bool(numbers) and original.holds_forgotten_value(unlearned, part.forgotten, part.retained)
        found = _examine(part, suspects, sample, references, numbers, scheduler)
        yield episode_evidence(*found, returns, kept_value, person)


def _examine(
    request: LogRequest,
    suspects: Mapping[str, Agent],
    sample: Trajectories,
    references: References,
    numbers: Sequence[int],
    scheduler: Scheduler,
) -> tuple[Any, dict[str, Arrays], list[Arrays], dict[str | int, Arrays], tuple[np.ndarray, np.ndarray] | None]:
    """The first arguments of `episode_evidence`, from the references with these `numbers`."""
    options, forgotten, choices = request.options, request.forgotten, request.original.choices
    others, attacks = (held_out(request), request.attacks) if numbers else (Trajectories([]), [])
    pool, signals = forgotten + others + sample, find_signals(options.signals if attacks else [], options.parameters)
    probing = Probing(0, derived(options.seed, ATTACK_STREAM), signals=signals, gamma=request.original.gamma)
    probing = replace(probing, nearby=bool(attacks), attacks_shadows=not others)
    evidence = evaluate(suspects, pool, references.trainer, references.split(numbers), attacks, probing, scheduler)
    answers = {who: step_answers(own, choices) for who, own in evidence.targets.items()}
    known = [step_answers(shadow.signals, choices) for shadow in evidence.shadows.values()]
    matched = (units(request), (forgotten + others).features()) if others else None
    steps = logged_steps(pool, len(forgotten), len(others), choices)
    return steps, answers, known, _attacked(evidence, len(pool), len(forgotten), len(others)), matched


def _attacked(evidence: Evidence, episodes: int, forgotten: int, held_out: int) -> dict[str | int, Arrays]:
    """The attacks' scores of the audited episodes, for each suspect and by its number for each reference."""
    found: dict[str | int, Arrays] = {}
    retained = np.arange(episodes) >= forgotten + held_out
    for row, who in enumerate(evidence.targets):
        scores = {name: own.values[row] for name, own in evidence.scores.items()}
        found[who] = {
            name: own[~retained] if held_out else among_members(own, forgotten, retained)
            for name, own in scores.items()
        }
    for row, shadow in enumerate(evidence.shadows.values()):
        scores = {name: own.values[row] for name, own in evidence.shadow_scores.items()}
        found[row] = {name: among_members(own, forgotten, shadow.member) for name, own in scores.items()}
    return found


def _returns(request: LogRequest, saved: Saved) -> np.ndarray:
    assert request.task
    agent = request.original.playing(saved, request.task, max(episode.total_reward for episode in request.retained))
    return np.array([episode.total_reward for episode in log_episodes(agent, request.task, range(ROLLOUTS))])
