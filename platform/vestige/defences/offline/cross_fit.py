"""`cross-fit` on a log: the student clones what teachers that never saw an owner would have done in their place."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from vestige.agents.d3rlpy.clones import choices_of, clone_of
from vestige.agents.d3rlpy.ensemble import agreed
from vestige.defences.cross_fit import PARTS, left_out
from vestige.defences.offline.defence import OfflineDefence
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Progress
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.trainer import provenance
from vestige.training.trainer import Spec

if TYPE_CHECKING:
    from vestige.agents.model import Hints
    from vestige.agents.outside import OutsideAgent

MOST_STUDENT_STEPS = 20_000


class CrossFit(OfflineDefence):
    """Teachers train on two thirds of the owners each. The student clones, for each owner, those that never saw them.

    The student sees the logged observations, and no logged action or reward. It has no critic.
    """

    defaults: ClassVar = {"teachers": PARTS}
    own_function: "tuple[bytes, Hints] | None" = None  # a user's, which then trains the teachers

    def key(self, spec: Spec) -> str:
        own = self.own_function
        return self.own_key(spec, trainer=own and [hashlib.sha256(own[0]).hexdigest(), own[1].told])

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        from vestige.agents.d3rlpy import algos  # only workers pay for importing d3rlpy
        from vestige.probes.log_signals import with_actions_of
        from vestige.training.d3rlpy.updates import falling_rates, updates_on

        start, log, rng = time.perf_counter(), spec.records, np.random.default_rng(spec.seed)
        unseen, advice = left_out(log, self.settings.teachers or 0, rng), [list[np.ndarray]() for _ in log]
        for number, theirs in enumerate(unseen):
            yield Progress(number / (len(unseen) + 1), f"teacher {number + 1}")
            teacher = self.teacher(Spec(spec.label, log.where(~theirs), int(rng.integers(2**31))))
            for place, one in zip(np.flatnonzero(theirs), with_actions_of(teacher, log.where(theirs)), strict=True):
                advice[place].append(one.actions)
        yield Progress(len(unseen) / (len(unseen) + 1), "student")
        choices = choices_of(self.plain.blueprint)
        lessons = Trajectories(
            [
                replace(one, actions=agreed([*np.array(own, int if choices else None)]).astype(np.float32))
                for one, own in zip(log, advice, strict=True)
            ]
        )
        student, steps = algos.create(clone_of(lessons, choices), spec.seed), min(self.steps, MOST_STUDENT_STEPS)
        algos.fit_scalers(student, lessons)
        rates = falling_rates([one.optim for one in algos.optimisers(student).values()], steps)
        for _ in zip(rates, updates_on(student, lessons, steps, rng), strict=True):
            pass
        yield algos.pack(student, **provenance(start, log.ids))

    def teacher(self, spec: Spec) -> "OutsideAgent":
        from vestige.agents.formats.d3 import of_entry
        from vestige.training.own_function import trained_on_log

        if self.own_function:
            return trained_on_log(*self.own_function, spec, spec.records)
        for news in self.plain.fit(spec):
            if isinstance(news, Entry):
                teacher = of_entry(news, spec.records)
        return teacher
