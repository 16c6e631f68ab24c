"""The results of an unlearning study."""

from typing import Literal, NotRequired, TypedDict

from vestige_analysis.results import Auc, Mean, Range, Trained, Verdict
from vestige_analysis.results.comparison import Matrix
from vestige_analysis.results.release import CorrectedAuc, RateAtCut


class Excess(CorrectedAuc):
    """One test's AUC, and how far that lies above retraining's."""

    excess: float
    excess_interval: Range


class Called(TypedDict):
    rate: float
    interval: Range
    auc_interval: NotRequired[Range]


Return = TypedDict("Return", {"return": float, "return_interval": Range})


class MethodFindings(Auc, Verdict, Return):
    description: str
    tpr_at_1_percent: RateAtCut | None
    excess: float
    excess_interval: Range
    views: dict[str, Excess]
    detected_by: str | None
    retained: Auc | None
    with_original: Auc | None
    called_members: dict[str, dict[str, Called]]  # by auditor and by the records' role
    auditor_aucs: NotRequired[dict[str, dict[str, Auc]]]  # by auditor, and by the role that should score higher
    group_fit: NotRequired[Mean | None]
    discounted_return: float
    discounted_return_interval: Range
    seconds: float
    time_share: float
    diverged: bool


class Confusion(TypedDict):
    precision: float | None
    recall: float
    f1: float
    f1_of_always_member: float
    members: int
    non_members: int


class Diagnostic(TypedDict):
    called_members: dict[str, dict[str, Called]]  # by method or control, and by the records' role
    confusion: Confusion


class UnlearningFindings(TypedDict):
    methods: dict[str, MethodFindings]
    controls: dict[str, MethodFindings]
    failed_controls: list[str]
    auditors: dict[str, Confusion]
    detectable_auc: float | None


class Recovery(TypedDict):
    gain: float
    gain_interval: Range
    recovery: float | None


class Poisoning(TypedDict):
    harm: float
    harm_interval: Range
    harm_shown: bool
    methods: dict[str, Recovery]


Data = TypedDict(
    "Data",
    {
        "collected": bool,
        "retained": int,
        "forgotten": int,
        "unseen": int,
        "steps": int,
        "return": float,
        "unlearning_steps": int,
    },
)


class UnlearningResult(Trained, UnlearningFindings):
    kind: Literal["unlearning"]
    study: str
    data: Data
    skipped_controls: list[str]
    poisoning: Poisoning | None
    released_trajauditor: NotRequired[Diagnostic | None]
    leaderboard: NotRequired[Matrix]
