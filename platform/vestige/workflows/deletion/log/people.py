"""Score whole people, each against the references that never saw them."""

from collections import Counter
from collections.abc import Mapping

from vestige.agents.agent import Arrays
from vestige.records.trajectories import Trajectories
from vestige.runtime.scheduler import Scheduler
from vestige.unlearning.sisa import shard_of
from vestige.workflows.deletion.log.references import References, never_saw
from vestige.workflows.evaluate.alignment import ByOwner, episodes_of, scores_of_people
from vestige.workflows.evaluate.probing import Probing
from vestige.workflows.evaluate.run import Target, evaluate

ENOUGH_STEPS = 2000  # of one person, in whole episodes


def sample_of_owners(trajectories: Trajectories, most: int, most_steps: float = ENOUGH_STEPS) -> ByOwner:
    """In an order that has nothing to do with their names or episodes."""
    found, steps = ByOwner(), Counter[str]()
    for episode in trajectories:
        if steps[owner := trajectories.owners[episode.id]] < most_steps:
            found.setdefault(owner, []).append(episode)
            steps[owner] += len(episode)
    return {owner: found[owner] for owner in sorted(found, key=lambda owner: shard_of(owner, 2**64))[:most]}


def score_people(
    agents: Mapping[str, Target], people: ByOwner, references: References, choices: int, scheduler: Scheduler
) -> Mapping[str, Arrays]:
    """For each agent and test, a score for each person."""
    episodes, probing = episodes_of(people), Probing(nearby=False)
    evidence = evaluate(agents, episodes, references.trainer, references.split(), [], probing, scheduler)
    return scores_of_people(people, evidence, [never_saw(owner, references) for owner in people], choices)
