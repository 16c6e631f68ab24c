"""Several runs beside one another."""

from typing import Literal, NotRequired, TypedDict

from vestige_analysis.results import Header, Range
from vestige_analysis.results.release import RateAtCut


class Cell(TypedDict):
    auc: float
    auc_interval: Range | None
    tpr_at_1_percent: NotRequired[RateAtCut | None]


Row = TypedDict(
    "Row",
    {
        "name": str,
        "run": str,
        "verdict": str,
        "return": float | None,
        "strongest": str,
        "cells": dict[str, Cell],
        "unseen_return": NotRequired[float | None],  # of a defence
        "time_share": NotRequired[float],  # of a method
    },
)


class Matrix(TypedDict):
    of: Literal["defences", "methods"]
    rows: list[Row]


class Difference(TypedDict):
    run: str
    measure: str
    baseline: float
    value: float
    difference: float
    interval: Range | None
    paired: bool


class ComparisonResult(Header):
    kind: Literal["comparison"]
    baseline: str
    differences: list[Difference]
    matrix: NotRequired[Matrix]
