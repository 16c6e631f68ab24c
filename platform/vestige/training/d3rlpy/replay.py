"""The checkpoints of an offline training. Training repeats from its seed, so it is run again and not kept each time."""

from collections.abc import Iterator
from dataclasses import dataclass

from vestige.runtime.jobs import Progress
from vestige.runtime.keys import content_key
from vestige.runtime.store import Entry
from vestige.training.trainer import Spec, Trainer, Training


@dataclass(eq=False)
class Replay(Trainer):
    trainer: Trainer
    count: int

    def __post_init__(self) -> None:
        self._wanted = [1 + number * self.trainer.steps // self.count for number in range(self.count)]
        self.steps = self._wanted[-1]

    def key(self, spec: Spec) -> str:
        return content_key("agents", 0, checkpoints_of=self.trainer.key(spec), count=self.count)

    def fit(self, spec: Spec) -> Iterator[Progress | Entry]:
        taken: list[Entry] = []
        for done, news in zip(range(1, self.steps + 1), self.trainer.fit(spec), strict=False):
            assert isinstance(news, Progress) and news.snapshot
            taken += [news.snapshot() for wanted in self._wanted if wanted == done]
            yield Progress(done / self.steps, news.note)
        arrays = {f"{number} {name}": array for number, one in enumerate(taken) for name, array in one.arrays.items()}
        yield Entry(arrays, {"checkpoints": [one.facts for one in taken], "saw": taken[0].facts["saw"]})


def replay_job(training: Training, count: int) -> Training:
    assert training.stack
    trainer, spec = training.stack
    return Replay(trainer, count).jobs({0: Spec(f"checkpoints of {spec.label}", spec.records, spec.seed)})[0]


def checkpoints_in(replay: Entry) -> list[Entry]:
    arrays = dict(replay.arrays)
    return [
        Entry({name.partition(" ")[2]: one for name, one in arrays.items() if name.startswith(f"{number} ")}, facts)
        for number, facts in enumerate(replay.facts.get("checkpoints", ()))
    ]
