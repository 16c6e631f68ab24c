"""A defence of an offline agent is a trainer that stands in for the plain one. The base class changes nothing."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from vestige.runtime.jobs import News, Progress
from vestige.runtime.store import Entry, content_key, keyed
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.ppo.defence import Defense
from vestige.training.trainer import Spec, Trainer
from vestige_analysis.signals import Access

# Raise this when a change makes the same defence, trajectories and seed give other weights.
DEFENCE_VERSION = 1


class OfflineDefence(Trainer):
    """No defence."""

    defaults: ClassVar[dict[str, Any]] = {}  # every key of `defense` that it reads
    access: ClassVar[Access] = "values"  # the most that the released agent shows

    def __init__(self, plain: OfflineTrainer, settings: Defense, owners: int, named: bool = True) -> None:
        """There are about so many `owners`. A guarantee may not depend on their true number.

        Unless the log has `named` them, each episode counts as one.
        """
        self.plain, self.settings, self.steps = plain, settings, plain.steps
        self.unit = "owner" if named else "episode"
        self.prepare(owners)

    def prepare(self, owners: int) -> None:
        """Refuse what it cannot serve, before any training."""

    def privacy(self) -> dict[str, Any] | None:
        """The ε that it claims, if any."""
        return None

    def key(self, spec: Spec) -> str:
        return self.plain.key(spec)

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        return self.plain.fit(spec, *checkpoint)

    @property
    def stack_size(self) -> int:
        return self.plain.stack_size * (type(self).fit is OfflineDefence.fit)

    def fit_stack(self, specs: Sequence[Spec], checkpoints: Sequence[Entry | None], device: str) -> News:
        return self.plain.fit_stack(specs, checkpoints, device)

    def own_key(self, spec: Spec, **more: Any) -> str:
        """For a defence that trains in a way of its own."""
        how = {"defense": keyed(self.settings, ["kind"]), "owners": spec.records.units.tolist()}
        return content_key("agents", DEFENCE_VERSION, plain=self.plain.key(spec), **how, **more)
