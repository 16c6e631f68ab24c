"""What each kind of results.json holds. At run time these are plain dicts; docs/formats.md explains every key."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, Literal, NotRequired, TypedDict

FORMAT = 1
Fields = dict[str, Any]
Results = Mapping[str, Any]  # of any kind
Interval = tuple[float, float]
FORMER_NAMES = {"shrink-perturb": "scrub"}  # programs may still ask for a method, or look it up, by its former name


class Header(TypedDict):
    format: int
    versions: dict[str, str]


class Trained(Header):
    config: Fields
    agents: dict[str, int]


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


class ReleaseFindings(TypedDict):
    verdict: str
    reason: str
    strongest: str
    release: Fields | None
    detectable_auc: float | None
    epsilon_lower_bound: Fields | None
    sample: Fields
    attacks: Fields
    noun: str
    doubt: str | None  # why finding nothing would show nothing
    singled_out: SingledOut
    single_signals: NotRequired[Fields]
    canaries: NotRequired[Fields]
    gate: NotRequired[Gate | None]


class AnalysisResult(Header, ReleaseFindings):
    kind: Literal["analysis"]
    agent_free_control: Fields | None


class StudyResult(Trained, ReleaseFindings):
    kind: Literal["study"]
    simulator: str
    utility: Fields
    shadow_match: Fields
    training: Fields
    critic_released: bool
    critic: Fields
    example: Fields
    reconstruction: NotRequired[Fields]
    leaderboard: NotRequired[Fields]
    twin: NotRequired[Fields]
    defense: NotRequired[Fields]
    privacy: NotRequired[Fields | None]


class OfflineResult(Trained, ReleaseFindings):
    kind: Literal["offline"]
    utility: Fields
    training: Fields
    twin: NotRequired[Fields]
    defense: NotRequired[Fields]
    privacy: NotRequired[Fields | None]


class AuditFindings(ReleaseFindings):
    agent_free_control: Fields
    utility: Fields
    by_episode: NotRequired[Fields | None]  # of a log


class AuditResult(Trained, AuditFindings):
    kind: Literal["audit"]
    simulator: str | None  # None for a log
    lists: dict[str, int]
    subject: Fields
    references: NotRequired[Fields]  # of a log


class ProtectionResult(Trained):
    kind: Literal["protection"]
    method: str
    description: str
    before: Results  # each as an audit gives them
    after: Results
    replicas: Results | None
    copy: Results | None  # in the format that the agent came in
    gate: Fields
    cost: Fields
    privacy: Fields | None
    outputs: Fields
    notes: list[str]


class UnlearningFindings(TypedDict):
    methods: Fields
    controls: Fields
    failed_controls: list[str]
    auditors: Fields
    detectable_auc: float | None


class UnlearningResult(Trained, UnlearningFindings):
    kind: Literal["unlearning"]
    study: str
    data: Fields
    skipped_controls: list[str]
    poisoning: Fields | None
    leaderboard: NotRequired[Fields]


class DeletionFindings(TypedDict):
    verdict: str
    reason: str
    audit: Fields | None
    utility: Fields
    with_original: NotRequired[Fields | None]
    person: NotRequired[Fields]  # of a request for one owner


class DeletionResult(Trained, DeletionFindings):
    kind: Literal["deletion"]
    request: Fields
    training: Fields
    reach: Fields
    hashes: dict[str, str]
    statement: str
    requests: NotRequired[list[Fields]]  # of a file of requests
    outputs: NotRequired[dict[str, str]]  # from `forget`, but not from `verify`
    seconds: NotRequired[float]


class MapDeletionResult(Trained):
    kind: Literal["map-deletion"]
    verdict: str
    reason: str
    audit: Fields | None
    request: Fields
    returns: dict[str, float]  # on the retained maps
    frames: int | None  # that Vestige's PPO took
    hashes: dict[str, str]
    outputs: dict[str, str]


class SweepResult(Trained):
    kind: Literal["sweep"]
    swept: list[str]
    method: str | None
    yardstick: float | None
    settings: list[Fields]
    best: Fields | None
    trials: list[Fields]
    confirmations: list[Fields]


class ComparisonResult(Header):
    kind: Literal["comparison"]
    baseline: str
    differences: list[Fields]
    matrix: NotRequired[Fields]


def header(*packages: str) -> Header:
    return {"format": FORMAT, "versions": {name: version(name) for name in ("vestige", *packages, "numpy", "scipy")}}


def upgraded(results: Results) -> Fields:
    """Files from commit 72f2d65 and before have no `kind`. Each kind then had a key that no earlier one here has."""
    marks = {"trials": "sweep", "differences": "comparison", "methods": "unlearning", "subject": "audit"}
    marks |= {"request": "deletion", "training": "study", "attacks": "analysis"}
    found = {"kind": next((kind for key, kind in marks.items() if key in results), None), **results}
    for stage in ("trials", "confirmations") if found["kind"] == "sweep" else ():
        found[stage] = [trial if trial["error"] else upgraded(trial) for trial in found[stage]]
    return found


def former_names(results: Any, listed: bool) -> Any:
    """The results with each renamed method listed under its former name too, or else listed only once."""
    if isinstance(results, list):
        return [former_names(one, listed) for one in results]
    if not isinstance(results, Mapping):
        return results
    twice = {former: name for name, former in FORMER_NAMES.items() if name in results}
    once = {key: former_names(value, listed) for key, value in results.items() if key not in twice}
    return once | {former: once[name] for former, name in twice.items() if listed}


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Fields:
    """Nested settings as dotted keys, the way that users type them."""
    flat: Fields = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
