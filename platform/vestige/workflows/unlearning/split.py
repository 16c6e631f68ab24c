"""Draw which trajectories are forgotten, never seen and retained, and what each reference trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vestige.records.trajectories import Trajectories, Trajectory
from vestige.workflows.unlearning.plan import Plan, Stream
from vestige_analysis.verdicts.unlearning import Role

BLOCK = 4  # in each block of references, exactly one leaves a given trajectory out


@dataclass(frozen=True, eq=False)
class Split:
    pool: Trajectories  # under audit: the forgotten, the never seen, and a sample of the retained
    rest: Trajectories  # every agent trains on these
    roles: np.ndarray  # (targets, pool)
    member: np.ndarray  # (references, pool), drawn without regard to the roles

    @property
    def contested(self) -> np.ndarray:
        """The trajectories of which an auditor has to say whether they were forgotten or never seen."""
        return self.roles[0] != Role.RETAINED

    def retained(self, target: int) -> Trajectories:
        return self.rest + self.having(target, Role.RETAINED)

    def having(self, target: int, *roles: Role) -> Trajectories:
        return self.pool.where(np.isin(self.roles[target], roles))


def draw_split(plan: Plan, trajectories: Sequence[Trajectory]) -> Split:
    config, size = plan.config, plan.forgotten + plan.unseen
    order = plan.rng(Stream.POOL).permutation(len(trajectories))
    if config.data.forget == "block":
        order = order[np.argsort(order < len(order) - size, kind="stable")]  # the last ones come first
    drawn = [trajectories[index] for index in order[: plan.episodes]]
    contested, retained = drawn[:size], drawn[size:]
    if config.data.poison:  # the never-seen ones are poisoned too, or any audit could tell the two kinds apart
        contested, retained = poisoned(contested, config.data.poison, drawn), drawn
    contested.sort(key=lambda one: (len(one), one.total_reward))
    sample = min(len(retained), max(plan.forgotten, plan.unseen))
    roles = np.full((config.targets, size + sample), Role.RETAINED)
    for target in range(config.targets):
        roles[target, :size] = _matched(plan.forgotten, plan.unseen, plan.rng(Stream.SPLIT, target))
    member = [
        plan.rng(Stream.REFERENCE_MEMBERS, number // BLOCK).permutation(size + sample) % BLOCK != number % BLOCK
        for number in range(config.references)
    ]
    return Split(Trajectories(contested + retained[:sample]), Trajectories(retained[sample:]), roles, np.array(member))


def _matched(forgotten: int, unseen: int, rng: np.random.Generator) -> np.ndarray:
    """Roles for trajectories in order of length and return: the smaller side takes one from each run of neighbours."""
    (few, rare), (_, common) = sorted([(forgotten, Role.FORGOTTEN), (unseen, Role.UNSEEN)])
    edges, roles = np.arange(few + 1) * (forgotten + unseen) // few, np.full(forgotten + unseen, common)
    roles[rng.integers(edges[:-1], edges[1:])] = rare
    return roles


def poisoned(victims: list[Trajectory], kind: str, dataset: list[Trajectory]) -> list[Trajectory]:
    """Copies with the same states and rewards, and wrong actions."""
    if kind == "reversed":
        return [replace(episode, actions=-episode.actions) for episode in victims]
    level = 1.5 * np.concatenate([episode.actions for episode in dataset]).mean()
    return [replace(episode, actions=np.full_like(episode.actions, level)) for episode in victims]
