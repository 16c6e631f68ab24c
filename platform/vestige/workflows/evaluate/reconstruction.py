"""Reconstruct a training map from each target, and from a control that never saw any of that target's maps."""

from collections.abc import Iterator, Mapping

import numpy as np

from vestige.probes.reconstruction import agreement, reconstruct
from vestige.records.starts import Start, draw_map
from vestige.runtime.jobs import Job
from vestige.runtime.keys import content_key
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry
from vestige.training.trainer import Training
from vestige.workflows.evaluate.probing import as_released, ppo_facts
from vestige.workflows.study.plan import Plan
from vestige_analysis.reports.figures import png
from vestige_analysis.results import Fields
from vestige_analysis.results.study import Reconstruction
from vestige_analysis.verdicts.reconstruction import judge_reconstruction

# Raise this when a change makes the same agent and public maps give another map.
SEARCH_VERSION = 1
MOST_PICTURES = 8


def reconstructions(
    plan: Plan, agents: Mapping[str, Entry], scheduler: Scheduler
) -> tuple[Reconstruction, list[Fields]]:
    """The findings, and for the private report the pictures."""
    trainings, count = plan.trainings(plan.controls), plan.config.targets
    trained = scheduler.complete("Training controls", trainings.values(), retry=Training.replacement)
    controls = {label: job.attempts(trained.get)[0][-1][1] for label, job in trainings.items()}
    searched = {**dict([*agents.items()][:count]), **controls}
    found = scheduler.complete_each(
        "Reconstructing", {name: _job(name, entry, plan) for name, entry in searched.items()}
    )
    guesses = [Start("", 0, one.arrays["grid"], tuple(one.facts["pose"])) for one in found.values()]
    right, pictures = np.zeros((2, count)), []
    for number, spec in enumerate(plan.specs[:count]):
        own, control, members = guesses[number], guesses[count + number], plan.pool.where(plan.member[number])
        right[:, number] = [max(agreement(guess, one) for one in members) for guess in (own, control)]
        maps = {"truth": max(members, key=lambda one: agreement(own, one)), "target": own, "control": control}
        drawn = {name: png(draw_map(one)) for name, one in maps.items()} if number < MOST_PICTURES else None
        if drawn:
            pictures.append({"agent": spec.label, "maps": drawn, "right": right[:, number].tolist()})
    learned = np.reshape([agent.facts["learned"] is not False for agent in searched.values()], (2, count))
    return judge_reconstruction(right[0], right[1], learned), pictures


def _job(label: str, agent: Entry, plan: Plan) -> Job:
    """It is given the public maps, and nothing of the pool."""
    trainer, public, generations = plan.trainer, plan.public, plan.config.reconstruction.generations

    def run() -> Iterator[Entry]:
        player, rng = as_released(agent, trainer, public)
        best = reconstruct(player, public, public.task.step_limit, generations, rng)
        yield Entry({"grid": np.asarray(best.grid)}, {"pose": best.pose})

    how = {"reconstruction_from": public.identity, "generations": generations}
    return Job(
        label,
        content_key("attacks", SEARCH_VERSION, **ppo_facts(agent, trainer, public), **how),
        run,
        facts={"saw": agent.facts.get("saw", [])},
    )
