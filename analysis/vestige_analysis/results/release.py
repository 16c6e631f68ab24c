"""What `judge_release` finds, and the measures that are reported beside it."""

from typing import Literal, NotRequired, TypedDict

from vestige_analysis.results import Auc, Header, Range, Verdict


class SurestGuesses(TypedDict):
    """The members that outscore all but a few non-members. Counts are summed over the targets."""

    false_accusations: int
    found: int
    tpr: float
    fpr: float  # which is also the share of the members that chance would find
    p_value: float
    detected: bool  # after correcting for all the tests of the verdict


class SingledOut(TypedDict):
    """An upper limit on the members that any of the attacks finds at the false-positive rate `fpr`."""

    at_most: int
    members: int
    fpr: float


class Gate(TypedDict):
    max_auc: float
    bound: float  # the largest AUC that is not ruled out
    passed: bool
    doubt: str | None
    reason: str
    release: NotRequired[str]  # if it is for only one kind


class RateAtCut(TypedDict):
    fpr: float
    tpr: float
    interval: Range
    basis: NotRequired[str]


class Histogram(TypedDict):
    edges: list[float]
    members: list[int]
    non_members: list[int]


class Tested(Auc):
    needs: str | None
    description: str
    auc_spread: float | None
    corrected_interval: Range
    surest: list[SurestGuesses]
    singled_out: int


class Curves(TypedDict):
    accuracy: float
    accuracy_spread: float | None
    accuracy_interval: Range
    threshold: float | None
    tpr_at_fpr: list[RateAtCut]
    tpr_at_1_percent: RateAtCut | None
    roc: dict[str, list[float]]
    histogram: Histogram


class AttackFindings(Tested, Curves):
    pass


class FurtherTests(TypedDict):
    members: int
    non_members: int
    attacks: dict[str, Tested]


class OneRunBounds(TypedDict):
    """For each target."""

    delta: float
    any_training: list[float]
    gaussian: list[float]


class Canaries(FurtherTests, Verdict):
    records: int
    strongest: str | None
    epsilon: NotRequired[OneRunBounds]


class EpsilonBound(TypedDict):
    epsilon: float
    delta: float
    attack: str
    guesses: int
    right: int


class Sample(TypedDict):
    targets: int
    records: int
    lowest_fpr: float
    members: int
    non_members: int


class Release(Verdict):
    strongest: str | None


class Excess(TypedDict):
    """An attack's success on the members and on the others.

    The `excess` is the difference of their shares, each less what shadows that never saw those people give.
    """

    verdict: str
    members: float
    non_members: float
    excess: float
    excess_interval: Range


class Inference(Excess):
    needs: str
    measure: Literal["auc", "share"]  # of `members` and `non_members`
    right: dict[str, float]  # the share of right guesses on each side
    people: int  # of the members, those who have a value
    values: int  # that are tried
    tolerance: float


class Regurgitation(Excess):
    decisions: int  # of the members
    given_back: int
    predicted: int | None  # by shadows that never saw them


class SubgroupFindings(Tested):
    column: str
    number: int  # the private results have its value
    members: int
    non_members: int
    attack: str
    found: int  # of its members, those who outscore all but 1% of all the non-members


class ReleaseFindings(Verdict):
    strongest: str
    release: dict[str, Release] | None
    detectable_auc: float | None
    epsilon_lower_bound: EpsilonBound | None
    sample: Sample
    attacks: dict[str, AttackFindings]
    noun: str
    doubt: str | None  # why finding nothing would show nothing
    singled_out: SingledOut
    single_signals: NotRequired[FurtherTests]
    canaries: NotRequired[Canaries]
    disclosures: NotRequired[FurtherTests]
    inference: NotRequired[dict[str, Inference]]
    regurgitation: NotRequired[Regurgitation]
    subgroups: NotRequired[list[SubgroupFindings]]
    gate: NotRequired[Gate | None]


class DifferingFeature(TypedDict):
    feature: str
    auc: float


class Control(Auc):
    """Scores that see no agent. A log has several, and this is the strongest of `each`."""

    surest: list[SurestGuesses]
    each: NotRequired[dict[str, "Control"]]
    differing: NotRequired[list[DifferingFeature]]
    predictable: NotRequired["Control"]


class Returns(TypedDict):
    member_return: float
    non_member_return: float
    random_return: float
    shadow_return: float | None


class ActionErrors(TypedDict):
    member_error: float
    non_member_error: float
    reference_error: float | None


class CorrectedAuc(Auc):
    corrected_interval: Range


class ByEpisode(TypedDict):
    attacks: dict[str, CorrectedAuc]
    strongest: str
    members: int
    non_members: int


class ReleaseMeasures(TypedDict, total=False):
    agent_free_control: Control
    utility: Returns | ActionErrors
    by_episode: ByEpisode | None


class AnalysisResult(Header, ReleaseFindings):
    kind: Literal["analysis"]
    agent_free_control: Control | None
