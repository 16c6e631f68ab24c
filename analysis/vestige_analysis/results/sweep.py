"""The results of a sweep."""

from typing import Literal, TypedDict

from vestige_analysis.results import Mean, Setting, Trained
from vestige_analysis.results.study import OfflineResult, StudyResult
from vestige_analysis.results.unlearning import UnlearningResult

Return = TypedDict("Return", {"return": Mean})


class SweptSetting(Return):
    parameters: dict[str, Setting]
    repetitions: int
    verdicts: list[str]
    learned: bool
    strongest: str
    auc: Mean
    loss: Mean
    panels: dict[str, dict[str, Mean]]
    complete: bool
    on_front: bool


class Best(TypedDict):
    tolerated_loss: float
    parameters: dict[str, Setting] | None
    status: str
    fresh: SweptSetting | None


class Trial(TypedDict):
    parameters: dict[str, Setting]
    repetition: int
    error: str | None


class StudyTrial(Trial, StudyResult):
    pass


class OfflineTrial(Trial, OfflineResult):
    pass


class UnlearningTrial(Trial, UnlearningResult):
    pass


Trials = list[StudyTrial | OfflineTrial | UnlearningTrial | Trial]  # the last is one that failed


class SweepResult(Trained):
    kind: Literal["sweep"]
    swept: list[str]
    method: str | None
    yardstick: float | None
    settings: list[SweptSetting]
    best: Best | None
    trials: Trials
    confirmations: Trials
