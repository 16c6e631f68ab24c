"""The agents that an audit holds a suspect against, and what they will cost."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from vestige.records.trajectories import Trajectories
from vestige.runtime.seeds import derived
from vestige.runtime.store import Store
from vestige.training.d3rlpy.cost import wall_time
from vestige.training.trainer import Spec, Trainer, Training
from vestige.unlearning.sisa import shard_of
from vestige.workflows import splits
from vestige.workflows.deletion.log.request import LogRequest
from vestige.workflows.evaluate.run import Split

FOLDS, LEAST_SHARE = 5, 0.6  # a reference leaves out a fold of owners, but trains on this much of what is retained
COUNTS, BUDGET_SECONDS = (20, 10, 5), 480
CALIBRATOR_STEPS = 3000
REFERENCE_STREAM = 1


@dataclass(frozen=True)
class References:
    trainer: Trainer | None = None
    specs: dict[int, Spec] = field(default_factory=dict)  # by number. Some are stored from earlier requests
    seconds: float = 0  # that the others will take
    paired: bool = False  # numbers 2k and 2k + 1 halve the owners, so that one of the two never saw any given person

    def __len__(self) -> int:
        """How many never saw the episodes."""
        return len(self.specs) // 2 if self.paired else len(self.specs)

    @property
    def jobs(self) -> dict[int, Training]:
        due = {number: spec for number, spec in self.specs.items() if not spec.stored}
        return self.trainer.jobs(due) if self.trainer else {}

    def split(self, numbers: Sequence[int] | None = None) -> Split:
        return partial(
            splits.given, [self.specs[number] for number in (sorted(self.specs) if numbers is None else numbers)]
        )


def choose_references(request: LogRequest, store: Store, pace: float, at_any_cost: bool) -> References:
    """The most that fit the budget, stored or not. If not even the fewest do, only `at_any_cost` takes them."""
    steps, retained = request.original.length["steps"], request.retained
    if request.held_out:  # one short training calibrates the scores. The held-out episodes stand for "never trained"
        trainer = request.original.trainer(most_steps=CALIBRATOR_STEPS)
        spec = Spec("calibrator", retained, _seed(request, 0))
        return References(trainer, {0: spec}, 0 if store.get(trainer.key(spec)) else trainer.steps * pace)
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


def paired_references(request: LogRequest, store: Store, pace: float, pairs: int) -> References:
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


def never_saw(owner: str, references: References) -> list[int]:
    return [half_of(owner, pair) ^ 1 for pair in range(len(references))]


def _stored(request: LogRequest, store: Store, kind: str, serves: Callable[[list[str]], bool]) -> dict[int, str]:
    wanted, each = request.original.key, store.facts() if request.original.reuses_agents else ()
    alike = [(key, facts) for key, facts in each if facts and facts.get(kind) == wanted]
    return {facts["number"]: key for key, facts in alike if serves(facts["saw"]) and store.get(key)}


def _planned(
    request: LogRequest, kind: str, stored: dict[int, str], data: dict[int, Trajectories], pace: float
) -> References:
    first = 1 if kind == "reference" else 2001  # beyond the numbers that the other kind may have
    trainer, specs = request.original.trainer(), {}
    for number in sorted({*stored, *data}):
        marks = {kind: request.original.key, "number": number} if not request.transformer else {}
        seed = _seed(request, first + number)
        records = data.get(number, request.retained[:0])
        specs[number] = Spec(f"reference {number + 1}", records, seed, marks=marks, stored=stored.get(number))
    return References(trainer, specs, wall_time([trainer.steps] * len(data), pace), kind == "half")


def _seed(request: LogRequest, number: int) -> int:
    return derived(request.options.seed, REFERENCE_STREAM, number)
