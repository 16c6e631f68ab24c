"""What an evaluation finds, and what each of the two verdicts is given. The modules here turn one into the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vestige_analysis.results import Fields
from vestige_analysis.results.deletion import DeletionMeasures, PersonFindings
from vestige_analysis.results.release import ReleaseMeasures, SurestGuesses
from vestige_analysis.signals import Access, Scores, Shadow, Signals

FALSE_ALARMS, TOLERATED_AUC = 0.05, 0.6
MARGIN, TOLERATED_LOSS = 0.1, 0.1  # of a deletion's AUC, and of its return


@dataclass(frozen=True, eq=False)
class Evidence:
    """It has no place for the targets' memberships."""

    targets: Mapping[str, Signals]  # by label
    shadows: Mapping[str, Shadow]
    scores: Mapping[str, Scores]  # by attack, for each target and record
    shadow_scores: Mapping[str, Scores] = field(default_factory=dict)  # if each shadow was attacked with the others


@dataclass(frozen=True, eq=False)
class Disclosure:
    """An attack that recovers something about each person. Its success is a score, which is tested like any other."""

    name: str
    scores: Scores
    figures: Fields  # as the results have them
    column: str | None = None  # that it infers


@dataclass(frozen=True, eq=False)
class Subgroup:
    """The records with one value in a column."""

    column: str
    value: str
    records: np.ndarray


@dataclass(frozen=True, eq=False)
class ReleaseEvidence:
    scores: Mapping[str, Scores]
    member: np.ndarray  # (targets, records)
    tolerated_auc: float = TOLERATED_AUC
    noun: str = "record"
    access: Access = "values"  # the most that the agent shows: a release beyond it is not judged
    doubt: str | None = None  # why not even a successful attack would show a leak
    unfit: str | None = None  # why finding nothing would show nothing
    remark: str = ""  # for the end of the reason
    controls: Sequence[SurestGuesses] = ()  # of scores that see no agent
    control_auc: float = 0.5  # the most that a difference between the two sides might give without any agent
    single_signals: tuple[Mapping[str, Scores], np.ndarray] | None = None  # with memberships, perhaps of more records
    canaries: int = 0  # so many records at the start were made unusual, and are also judged by themselves
    independent: bool = False  # each target's members were drawn without regard to the other targets'
    fair_coins: bool = False
    delta: float = 0
    gated: bool = False
    released: Access = "weights"  # the gate takes no account of an attack that needs more
    disclosures: Sequence[Disclosure] = ()
    subgroups: Sequence[Subgroup] = ()
    measures: ReleaseMeasures = field(default_factory=ReleaseMeasures)  # reported beside the verdict


@dataclass(frozen=True, eq=False)
class DeletionEvidence:
    noun: str = "episodes"  # for the removed records
    exact: str | None = None  # how it is known that the agent never trained on them
    doubt: str | None = None  # why the tests mean nothing, or were not run
    detected_by: str | None = None  # a test in which they stand out
    original_detected: bool = False
    obstacle: str | None = None  # why finding nothing is not enough
    excess: Sequence[float] = (-0.5, 0.5)  # the interval of its AUC less that of agents which never saw them
    margin: float = MARGIN
    kept_value: bool = False  # a scaler of the agent holds a number that only a removed record has
    person: PersonFindings | None = None  # of a request for one owner
    measures: DeletionMeasures = field(default_factory=DeletionMeasures)  # reported beside the verdict
