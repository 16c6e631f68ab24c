"""What an audit needs from its records, whether the agent plays them or is asked about a log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from vestige.agents.outside import OutsideAgent
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.seeds import derived
from vestige.training.trainer import Spec, Trainer, Training
from vestige.workflows.audit.options import AuditedOptions, Stream
from vestige.workflows.evaluate.attacks import AS_THEY_STAND, NamedAttack, find_attacks
from vestige.workflows.evaluate.probing import Probing, find_signals
from vestige.workflows.evaluate.run import Target, evaluate, shadow_jobs
from vestige.workflows.evaluate.scores import SingleSignals
from vestige.workflows.history.history import History
from vestige_analysis.evidence import Evidence, ReleaseEvidence
from vestige_analysis.evidence.played import Origin
from vestige_analysis.results import Fields, Results
from vestige_analysis.signals import Scores, Shadow, Signals

TARGET, OWN = "target 1", "your agent"


class Scored(NamedTuple):
    """What the attacks made of one agent."""

    target: Signals
    shadows: Sequence[Shadow]
    by_unit: Mapping[str, Scores]
    by_record: Mapping[str, Scores]
    singles: SingleSignals
    own: Signals | None  # the user's agent, where the target stands in for it


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    options: AuditedOptions
    agent: OutsideAgent
    history: History
    member: np.ndarray  # for each audited record
    unit: np.ndarray  # the records of one owner are one sample
    trainer: Trainer | None  # of the shadows
    origin: Origin
    # A defence may hide what an attack needs. And Vestige itself feeds the agent, so no column can be wrong.
    just_protected: bool = field(default=False, kw_only=True)

    usual_attacks: ClassVar[Sequence[str]]  # of those that learn from shadows

    @property
    def shadows(self) -> int:
        return self.options.shadows if self.trainer else 0

    @property
    def probing(self) -> Probing:
        options = self.options
        seeds = derived(options.seed, Stream.PROBE), derived(options.seed, Stream.ATTACKS)
        return Probing(
            *seeds, signals=find_signals(options.signals, options.parameters), gamma=self.agent.estimator.gamma
        )

    @property
    def attacks(self) -> list[NamedAttack]:
        named = [name for name in self.options.attacks if name not in AS_THEY_STAND]
        asked = find_attacks(named, self.options.parameters, optional=self.just_protected)
        return [
            *{attack.name: attack for attack in find_attacks(self.usual_attacks, {}, optional=True) + asked}.values()
        ]

    @property
    def targets(self) -> dict[str, Target]:
        return {TARGET: self.agent}

    def evaluate(
        self, scheduler: Scheduler, others: Mapping[str, Target] | None = None, beside: Sequence[Training] = ()
    ) -> Evidence:
        targets = {**self.targets, **(others or {})}
        return evaluate(targets, self.records, self.trainer, self.split, self.attacks, self.probing, scheduler, beside)

    def jobs(self, others: Mapping[str, Target] | None = None) -> list[Training]:
        own = [target for target in {**self.targets, **(others or {})}.values() if isinstance(target, Spec)]
        return shadow_jobs(
            self.records, self.trainer, lambda records: own + self.split(records), self.attacks, self.probing
        )

    def split(self, records: Any) -> list[Spec]:
        """It takes no account of the agent's own members."""
        protected = self.origin == "protected"
        name, path = ("protected shadow", Stream.PROTECTED_SHADOWS) if protected else ("shadow", Stream.SHADOWS)
        return self.specs([f"{name} {number + 1}" for number in range(self.shadows)], records, path)

    @abstractmethod
    def specs(self, labels: Sequence[str], records: Any, *path: int) -> list[Spec]:
        """Agents with about as many members as the audited one, drawn by the random stream at this path."""

    @property
    @abstractmethod
    def records(self) -> Any:
        """Those that are audited."""

    @property
    @abstractmethod
    def traces(self) -> dict[str, list[str]]:
        """Of all whom the private results may name."""

    @property
    @abstractmethod
    def unit_names(self) -> list[str]: ...

    @abstractmethod
    def summary(self) -> list[str]: ...

    @abstractmethod
    def single_signals(self, target: Signals) -> SingleSignals: ...

    @abstractmethod
    def release_evidence(self, scored: Scored) -> ReleaseEvidence: ...

    @abstractmethod
    def described(self) -> Fields:
        """The public results' `simulator`, `lists` and `config`, and whatever else this kind of record adds."""

    @abstractmethod
    def private_results(self, scored: Scored, public: Results) -> Fields: ...
