"""What `protect` needs from its records, whether the agent plays them or learns from a log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vestige.runtime.store import Entry
from vestige.training.trainer import Spec, Trainer
from vestige.workflows.audit.plan import Plan
from vestige.workflows.defended import Protection
from vestige_analysis.results import Fields, Results


class Protecting(ABC):
    protection: Protection
    trainer: Trainer
    spec: Spec  # of the new agent
    notes: list[str]
    shadows: Plan  # the audit of an agent from this trainer, but still with the original as its agent

    @abstractmethod
    def after(self, agent: Entry) -> Plan:
        """The audit of all that is released."""

    @abstractmethod
    def cost(self, agent: Entry, before: Results, after: Results) -> tuple[Fields, bool]:
        """Each measure `before` and `after`, and whether the new agent learned enough to be worth an audit."""

    @abstractmethod
    def write(self, agent: Entry, folder: Path, mark: Mapping[str, Any]) -> tuple[Fields, Plan | None]:
        """The files, and an audit for a copy that acts only nearly as the agent does."""

    @abstractmethod
    def for_the_ledger(self) -> tuple[Fields, dict[str, str]]:
        """What its step says of the records, and the ids and hashes of the members."""


def halfway(nothing: float, before: float, after: float) -> bool:
    """Whether it got at least half as far as the original from an agent that learned nothing. Higher is better."""
    return bool(2 * after >= nothing + before)
