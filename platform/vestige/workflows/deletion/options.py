"""The options that `forget`, `verify`, `update` and `shard` share."""

from pathlib import Path
from typing import Any

from pydantic import Field

from vestige.records.logs.columns import Columns
from vestige.runtime.settings import Count, Section, Whole
from vestige.workflows.attacks import AttackNames


class Options(Section):
    agent: Path  # the original
    dataset: str
    columns: Columns
    episodes: list[str]
    owners: list[str]
    requests: Path | None = None
    exact: bool = False
    attacks: AttackNames
    parameters: dict[str, dict[str, Any]] = Field({})
    checkpoints: list[Path] = Field([])
    train_steps: Count | None = Field(None, le=100_000_000)
    frame_stack: Count | None = Field(None, le=1000)
    n_steps: Count | None = Field(None, le=10_000)
    encoders: list[str]
    train: str | None = None
    trust_pickle: bool = False
    outputs: dict[str, str]
    expected_error: float | None = Field(None, ge=0)
    held_out: str | None = None
    references: Count | None = Field(None, ge=3, le=1000)
    env: str | None = None
    ledger: Path | None = None
    seed: Whole = Field(0, lt=2**128)
