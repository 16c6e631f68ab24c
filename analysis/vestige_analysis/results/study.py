"""The results of online and offline studies."""

from typing import Literal, NotRequired, TypedDict

from vestige_analysis.results import Mean, Range, Trained, Verdict
from vestige_analysis.results.comparison import Matrix
from vestige_analysis.results.privacy import Privacy
from vestige_analysis.results.release import AttackFindings, Canaries, Release, ReleaseFindings


class PlayedUtility(TypedDict):
    member_return: float
    non_member_return: float
    member_returns: list[float]
    non_member_returns: list[float]


OfflineUtility = TypedDict(
    "OfflineUtility", {"return": float, "returns": list[float], "logged_return": float, "random_return": float}
)


class ShadowMatch(TypedDict):
    target_return: float
    shadow_return: float
    matched: bool
    shadows_within: int


class Attempt(TypedDict):
    agent: str
    attempt: int
    learned: bool | None
    frames: int
    curve_frames: list[int]
    curve_returns: list[float]


class OnlineTraining(TypedDict):
    competent: bool
    replaced: int
    never_learned: int
    frames: list[int]
    frames_to_converge: list[int | None]
    attempts: list[Attempt]


class OfflineTraining(TypedDict):
    competent: bool
    steps: int


class Critic(TypedDict):
    member_correlation: float
    non_member_correlation: float
    rollouts: int
    rollouts_without_correlation: int


class Rollout(TypedDict):
    values: list[float]
    rewards_to_go: list[float]
    correlation: float


class Example(TypedDict):
    agent: str
    member: Rollout
    non_member: Rollout


class Cells(TypedDict):
    cells: float
    exact: int
    each: list[float]


class Reconstruction(TypedDict):
    verdict: str
    targets: Cells
    controls: Cells
    gain: float
    gain_interval: Range | None
    never_learned: int


class Twin(Verdict):
    """The same study without the defence."""

    strongest: str
    release: dict[str, Release] | None
    attacks: dict[str, AttackFindings]
    critic: NotRequired[Critic]
    utility: PlayedUtility | OfflineUtility
    training: OnlineTraining | OfflineTraining
    canaries: NotRequired[Canaries]


class DefenceEffect(TypedDict):
    description: str
    performance_loss: Mean
    stops_learning: bool
    unseen_loss: NotRequired[Mean]
    made: NotRequired[dict[str, int]]


class Defended(TypedDict, total=False):
    twin: Twin
    defense: DefenceEffect
    privacy: Privacy | None


class StudyResult(Trained, ReleaseFindings, Defended):
    kind: Literal["study"]
    simulator: str
    utility: PlayedUtility
    shadow_match: ShadowMatch
    training: OnlineTraining
    critic_released: bool
    critic: Critic
    example: Example
    reconstruction: NotRequired[Reconstruction]
    leaderboard: NotRequired[Matrix]


class OfflineResult(Trained, ReleaseFindings, Defended):
    kind: Literal["offline"]
    utility: OfflineUtility
    training: OfflineTraining
