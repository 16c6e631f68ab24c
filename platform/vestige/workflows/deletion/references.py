"""The agents that an audit holds a suspect against, and what they will cost."""

from dataclasses import dataclass

from vestige.runtime.seeds import derived
from vestige.runtime.store import Store, content_key
from vestige.training.d3rlpy.cost import wall_time
from vestige.training.d3rlpy.trainer import TRAINING_VERSION, OfflineTrainer
from vestige.training.trainer import Spec, Training
from vestige.unlearning.sisa import shard_of
from vestige.workflows.deletion.request import DeletionRequest

FOLDS, LEAST_SHARE = 5, 0.6  # a reference leaves out a fold of owners, but trains on this much of what is retained
COUNTS, BUDGET_SECONDS = (20, 10, 5), 480
CALIBRATOR_STEPS = 3000
REFERENCE_STREAM = 1


@dataclass(frozen=True)
class References:
    stored: list[str]  # keys of references that earlier requests trained, and that never saw this one's episodes
    jobs: list[Training]
    seconds: float  # that the jobs will take

    def __len__(self) -> int:
        return len(self.stored) + len(self.jobs)


def choose_references(request: DeletionRequest, store: Store, pace: float, at_any_cost: bool) -> References:
    """The most that fit the budget, stored or not. If not even the fewest do, only `at_any_cost` takes them."""
    steps = request.training["steps"]
    if request.held_out:  # one short training calibrates the scores. The held-out episodes stand for "never trained"
        trainer = OfflineTrainer(request.blueprint, min(steps, CALIBRATOR_STEPS))
        (job,) = trainer.jobs({0: Spec("calibrator", request.retained, _seed(request, 0))}).values()
        return References([], [job], 0 if store.get(job.key) else job.steps * pace)
    fitting = [count for count in COUNTS if wall_time([steps] * count, pace) <= BUDGET_SECONDS]
    if not (count := request.options.references or max(fitting, default=COUNTS[-1] * at_any_cost)):
        return References([], [], wall_time([steps] * COUNTS[-1], pace))
    recipe = content_key("recipe", TRAINING_VERSION, blueprint=request.blueprint, steps=steps)
    retained = set(request.retained.ids)
    found = {}
    for key, facts in store.facts():
        saw = facts["saw"] if facts and facts.get("reference") == recipe else ()
        if facts and len(saw) >= LEAST_SHARE * len(retained) and retained.issuperset(saw) and store.get(key):
            found[facts["number"]] = key
    stored = [found[number] for number in sorted(found)][:count]
    numbers = [number for number in range(2 * count) if number not in found][: count - len(stored)]
    specs = {number: _reference(request, number) for number in numbers}
    marks = {spec.label: {"reference": recipe, "number": number} for number, spec in specs.items()}
    jobs = OfflineTrainer(request.blueprint, steps, marks=marks).jobs(specs)
    return References(stored, list(jobs.values()), wall_time([steps] * len(jobs), pace))


def _reference(request: DeletionRequest, number: int) -> Spec:
    """Leaving a fold out lets it serve a later request from that fold too."""
    retained = request.retained
    data = retained.where(shard_of(retained.owners.get(name, name), FOLDS) != number % FOLDS for name in retained.ids)
    enough = len(data) >= LEAST_SHARE * len(retained)
    return Spec(f"reference {number + 1}", data if enough else retained, _seed(request, number + 1))


def _seed(request: DeletionRequest, number: int) -> int:
    return derived(request.options.seed, REFERENCE_STREAM, number)
