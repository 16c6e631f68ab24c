"""What each kind of results.json holds. At run time these are plain dicts; docs/result-keys.md explains them."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, TypedDict

FORMAT = 1
Fields = dict[str, Any]  # a dict while it is being put together, or as it was read from a file
Results = Mapping[str, Any]  # of any kind
Interval = tuple[float, float]
Range = list[float]  # an interval as JSON has it
Setting = bool | int | float | str | None | list["Setting"] | dict[str, "Setting"]


class Header(TypedDict):
    format: int
    versions: dict[str, str]


class Trained(Header):
    config: dict[str, Setting]
    agents: dict[str, int]


class Auc(TypedDict):
    auc: float
    auc_interval: Range


class Mean(TypedDict):
    mean: float | None
    interval: Range | None


class Verdict(TypedDict):
    verdict: str
    reason: str


def header(*packages: str) -> Header:
    return {"format": FORMAT, "versions": {name: version(name) for name in ("vestige", *packages, "numpy", "scipy")}}


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Fields:
    """Nested settings as dotted keys, the way that users type them."""
    flat: Fields = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
