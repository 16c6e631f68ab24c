"""What results say of differential privacy."""

from typing import NotRequired, TypedDict


class Total(TypedDict):
    """Over all the private agents of a line."""

    epsilon: float
    delta: float
    unit: str
    agents: int


class Privacy(TypedDict):
    epsilon: float | None
    delta: float | None
    unit: str
    guarantee: bool
    caveat: str
    sigma: NotRequired[float]
    sampling_rate: NotRequired[float]
    rounds: NotRequired[int]
    curve: NotRequired[dict[str, list[float]]]  # the `epsilon` at each `sigma`
    total: NotRequired[Total | None]
