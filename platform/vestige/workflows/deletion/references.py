"""The agents that an audit holds a suspect against, and what they will cost."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import derived
from vestige.runtime.store import Store
from vestige.training.d3rlpy.cost import wall_time
from vestige.training.trainer import Spec, Training
from vestige.unlearning.sisa import shard_of
from vestige.workflows.deletion.request import DeletionRequest

FOLDS, LEAST_SHARE = 5, 0.6  # a reference leaves out a fold of owners, but trains on this much of what is retained
COUNTS, BUDGET_SECONDS = (20, 10, 5), 480
CALIBRATOR_STEPS = 3000
REFERENCE_STREAM = 1


@dataclass(frozen=True)
class References:
    stored: dict[int, str] = field(default_factory=dict)  # by number, the keys of those that earlier requests trained
    jobs: dict[int, Training] = field(default_factory=dict)
    seconds: float = 0  # that the jobs will take
    paired: bool = False  # numbers 2k and 2k + 1 halve the owners, so that one of the two never saw any given person

    def __len__(self) -> int:
        """Those that never saw the episodes."""
        return (len(self.stored) + len(self.jobs)) // (1 + self.paired)


def choose_references(request: DeletionRequest, store: Store, pace: float, at_any_cost: bool) -> References:
    """The most that fit the budget, stored or not. If not even the fewest do, only `at_any_cost` takes them."""
    steps, retained = request.recipe.length["steps"], request.retained
    if request.held_out:  # one short training calibrates the scores. The held-out episodes stand for "never trained"
        trainer = request.recipe.trainer(most_steps=CALIBRATOR_STEPS)
        jobs = trainer.jobs({0: Spec("calibrator", retained, _seed(request, 0))})
        return References({}, jobs, 0 if store.get(jobs[0].key) else jobs[0].steps * pace)
    fitting = [count for count in COUNTS if wall_time([steps] * count, pace) <= BUDGET_SECONDS] if pace else COUNTS[-1:]
    if not (count := request.options.references or max(fitting, default=COUNTS[-1] * at_any_cost)):
        return References(seconds=wall_time([steps] * COUNTS[-1], pace))
    kept = set(retained.ids)
    found = _stored(request, store, "reference", lambda saw: len(saw) >= LEAST_SHARE * len(kept) and kept >= {*saw})
    stored = {number: found[number] for number in sorted(found)[:count]}
    data = {}
    for number in [number for number in range(2 * count) if number not in found][: count - len(stored)]:
        # Leaving a fold out lets it serve a later request from that fold too.
        own = retained.where(
            shard_of(retained.owners.get(name, name), FOLDS) != number % FOLDS for name in retained.ids
        )
        data[number] = own if len(own) >= LEAST_SHARE * len(retained) else retained
    return _planned(request, "reference", stored, data, pace)


def paired_references(request: DeletionRequest, store: Store, pace: float, pairs: int) -> References:
    """They serve any later request for one person, until `purge` deletes those that saw someone who has left."""
    retained = request.retained
    kept, owners = set(retained.ids), [retained.owners[name] for name in retained.ids]

    def half(number: int) -> Trajectories:
        return retained.where(half_of(owner, number // 2) == number for owner in owners)

    def serves(saw: Collection[str]) -> bool:
        return len(kept.intersection(saw)) >= LEAST_SHARE * max(len(kept) / 2, len(saw))

    found = _stored(request, store, "half", serves)
    saw = {number: {*entry.facts["saw"]} for number, key in found.items() if (entry := store.get(key))}
    whose = {**request.forgotten.owners, **retained.owners}
    # One that saw an episode of its other half, as after a change of names, would pass a member off as a stranger.
    stored = {
        number: found[number]
        for number in range(2 * pairs)
        if number in saw and all(half_of(whose[name], number // 2) == number for name in saw[number] & whose.keys())
    }
    return _planned(request, "half", stored, {n: half(n) for n in range(2 * pairs) if n not in stored}, pace)


def half_of(owner: str, pair: int) -> int:
    """The number of the reference in this pair that may train on the owner."""
    return 2 * pair + shard_of(f"{pair} {owner}", 2)


def _stored(request: DeletionRequest, store: Store, kind: str, serves: Callable[[list[str]], bool]) -> dict[int, str]:
    recipe, each = request.recipe.key, store.facts() if request.recipe.reuses_agents else ()
    alike = [(key, facts) for key, facts in each if facts and facts.get(kind) == recipe]
    return {facts["number"]: key for key, facts in alike if serves(facts["saw"]) and store.get(key)}


def _planned(
    request: DeletionRequest, kind: str, stored: dict[int, str], data: dict[int, Trajectories], pace: float
) -> References:
    first = 1 if kind == "reference" else 2001  # beyond the numbers that the other kind may have
    specs = {n: Spec(f"reference {n + 1}", own, _seed(request, first + n)) for n, own in data.items()}
    marks = {spec.label: {kind: request.recipe.key, "number": number} for number, spec in specs.items()}
    jobs = request.recipe.trainer(marks).jobs(specs)
    return References(stored, jobs, wall_time([job.steps for job in jobs.values()], pace), kind == "half")


def _seed(request: DeletionRequest, number: int) -> int:
    return derived(request.options.seed, REFERENCE_STREAM, number)
