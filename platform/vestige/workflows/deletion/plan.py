"""What `forget` and `verify` need from a request, whether it is for episodes of a log or for maps."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from vestige.agents.saved import Saved
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.store import Entry
from vestige.training.trainer import Training
from vestige.workflows.defended import Protection
from vestige.workflows.deletion.options import ForgetOptions
from vestige.workflows.evaluate.attacks import NamedAttack, find_attacks
from vestige.workflows.history.history import History
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import DeletionEvidence
from vestige_analysis.results import Fields
from vestige_analysis.results.privacy import Privacy

EXACT_METHODS = ("retrain", "sharded")
SKIPPED = "The audit was skipped, so nothing shows whether the method worked."
WEIGH_SIGNALS = ("calibrated", "calibrated-policy")


class Deletion(ABC):
    """It is planned once, by `plan_removal` or by `plan_audit`. A list has an item for each request of a file."""

    options: ForgetOptions
    history: History
    original: Saved
    protection: Protection | None
    earlier: Collection[int]  # the ledger's requests that had removed some of what this one names
    removes: bool  # whether it names anything else

    method: str | None = None
    exact: bool
    jobs: Mapping[str, Training] = {}  # that make the new agent
    claim: Privacy | None = None  # the privacy of the agent that they make

    @abstractmethod
    def leaving(self) -> list[Fields]:
        """Who leaves, as the ledger will have it."""

    @abstractmethod
    def retained_ids(self) -> dict[str, str]: ...

    @abstractmethod
    def plan_removal(self, method: str | None, secret_seed: int) -> None:
        """With its audit. Only a protected agent takes the `secret_seed`."""

    @abstractmethod
    def plan_audit(self, exact: bool, step: Fields) -> None:
        """Of an agent that exists. `step` is its ledger's entry for this request, or is empty."""

    @abstractmethod
    def summary(self) -> Iterator[str]: ...

    @abstractmethod
    def audit_jobs(self) -> list[Training]: ...

    @abstractmethod
    def write(self, folder: Path, made: Mapping[str, Entry]) -> list[Path]:
        """The new agent. The answer is its ONNX file, if it has one beside it."""

    @abstractmethod
    def write_retained(self, folder: Path) -> list[Path]:
        """The first file or folder is the one for the next request."""

    @abstractmethod
    def open(self, source: Path | str, ours: bool = False) -> Saved:
        """Another agent like the original. It is `ours` if this very run wrote it."""

    @abstractmethod
    def evidence(self, unlearned: Saved, scheduler: Scheduler) -> list[DeletionEvidence]: ...

    @abstractmethod
    def results(self, unlearned: Saved, found: list[Fields], made: Mapping[str, Entry] | None) -> list[Any]:
        """The public records, around what was `found`."""

    @abstractmethod
    def private_results(self) -> list[Fields]: ...

    @abstractmethod
    def for_the_ledger(self) -> Fields:
        """What its entries say beside who leaves."""

    def came_back(self) -> Iterator[str]:
        return iter(())

    def check_dataset(self, scheduler: Scheduler, new: Saved | None = None) -> None:  # noqa: B027 (only a log can be checked)
        """Stop if the original did not train on it. This is asked before training, and again with the `new` agent."""

    def bounds_hold_more(self, agent: Saved) -> bool:
        """Whether its action scaler reaches beyond all that is retained."""
        return False


def attacks_for(options: ForgetOptions) -> list[NamedAttack]:
    """A user's signal brings the attacks that weigh it."""
    weighing = [name for name in WEIGH_SIGNALS if options.signals and name not in options.attacks]
    return find_attacks(options.attacks, options.parameters) + find_attacks(weighing, {}, optional=True)


def check_keeps_defence(protection: Protection | None, method: str) -> None:
    if protection and method != "retrain":
        raise UserError(
            f"the agent was protected with {protection['defense']['kind']}, and {method} would train without that "
            "defence. Only retraining keeps it: use `vestige forget` or `vestige update`, with no --method"
        )
