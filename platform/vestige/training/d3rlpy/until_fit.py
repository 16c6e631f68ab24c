"""Train a clone until it fits its own episodes as tightly as another agent fits its own."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from vestige.runtime.jobs import Progress
from vestige.runtime.keys import content_key
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import Learning, OfflineTrainer
from vestige.training.trainer import Spec

CHECKED_STEPS, FEWEST_UPDATES, GROWTH = 4000, 200, 1.1  # its error is taken each time the updates have grown so much


@dataclass(frozen=True, eq=False)
class UntilFit(OfflineTrainer):
    error: float = 0  # of its actions, as an audit measures it

    def key(self, spec: Spec) -> str:
        return content_key("agents", 1, at_most=super().key(spec), until_error=self.error)

    @property
    def stack_size(self) -> int:
        return 0

    def fit(self, spec: Spec, checkpoint: Entry | None = None) -> Iterator[Progress | Entry]:
        from vestige.agents.d3rlpy.transitions import batches  # only workers pay for importing d3rlpy
        from vestige.agents.on_log import action_errors
        from vestige.training.d3rlpy.updates import updates

        learning, began, log = Learning(self, spec, checkpoint, False), time.perf_counter(), spec.records
        agent, every = learning.agent, -(-log.lengths.sum() // CHECKED_STEPS)
        seen, logged, data = log.steps("observations")[::every], log.steps("actions")[::every], batches(agent, log)
        space = self.open(learning.entry(), log).action_space
        learning.draw_alone()
        while (done := agent.grad_step) < self.steps:
            count = min(max(FEWEST_UPDATES, int((GROWTH - 1) * done)), self.steps - done)
            for losses in updates(agent, data, count, learning.rng):
                yield learning.progress(losses, 0, time.perf_counter() - began)
            if action_errors(agent.predict(seen).reshape(logged.shape), logged, space).mean() <= self.error:
                break
        yield learning.entry()
