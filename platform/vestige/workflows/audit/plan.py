"""What an audit's flow needs from its records, whether the agent plays them or is asked about a log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vestige.agents.outside import OutsideAgent
from vestige.runtime.store import Entry
from vestige.training.trainer import Training
from vestige.workflows.audit.options import Options
from vestige_analysis.attacks.single_signals import SingleSignals
from vestige_analysis.results import AuditFindings, Fields, Results
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.verdicts.own_agent import Origin


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    options: Options
    agent: OutsideAgent
    member: np.ndarray  # for each audited record
    unit: np.ndarray  # the records of one owner are one sample
    shadows: list[tuple[Training, np.ndarray]]  # each with its own members, drawn without regard to the agent's
    origin: Origin  # of the shadows

    usual_attacks: ClassVar[Sequence[str]]  # of those that learn from shadows

    @property
    @abstractmethod
    def record_ids(self) -> list[str]: ...

    @property
    @abstractmethod
    def unit_names(self) -> list[str]: ...

    @abstractmethod
    def summary(self) -> list[str]: ...

    @abstractmethod
    def probe(self) -> Signals:
        """The audited agent's."""

    @abstractmethod
    def signals_of(self, shadow: Entry, target: Signals) -> Signals: ...

    @abstractmethod
    def single_signals(self, target: Signals) -> SingleSignals: ...

    @abstractmethod
    def judge(
        self,
        by_unit: Mapping[str, Scores],
        by_record: Mapping[str, Scores],
        singles: SingleSignals,
        target: Signals,
        shadows: Sequence[Shadow],
    ) -> AuditFindings: ...

    @abstractmethod
    def described(self) -> Fields:
        """The public results' `simulator`, `lists` and `config`, and whatever else this kind of record adds."""

    @abstractmethod
    def secrets(
        self,
        by_unit: dict[str, Scores],
        by_record: dict[str, Scores],
        target: Signals,
        shadows: Sequence[Shadow],
        public: Results,
    ) -> Fields: ...
