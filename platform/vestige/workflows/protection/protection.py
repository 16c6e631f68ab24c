"""What the flow of `protect` needs from a defence, whether the agent plays its records or learns from a log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import field_validator

from vestige.runtime.plugins import is_own
from vestige.runtime.settings import Count, Number, Section
from vestige.runtime.store import Entry
from vestige.training.ppo.defence import Defense
from vestige.training.trainer import Training
from vestige.workflows.audit.plan import Plan
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results

ONNX = "agent.onnx"
Like = list[tuple[Training, np.ndarray]]  # agents that are protected in the same way, each with its audited members


class Stream(IntEnum):
    """They follow the audit's own. The numbers decide stored keys: never change them."""

    AGENT = 4
    SHADOWS = 5
    REPLICAS = 6
    COPY = 7


class Request(Section):
    """What `protect` takes beside an audit's options."""

    method: str | None
    epsilon: Number | None
    settings: Mapping[str, Any]
    env: str | None  # beside a log, to measure the return
    step_limit: Count | None
    seed: int  # of the new agent. Whoever knew it, and all members but one, could repeat the training for each guess

    @field_validator("method")
    @classmethod
    def _in_any_case(cls, method: str | None) -> str | None:
        return method if not method or is_own("defence", method) else method.lower().replace("_", "-")

    def as_settings(self, method: str, sections: tuple[str, ...]) -> Fields:
        """The user's settings as a study's, with the defence that was chosen."""
        for key in self.settings:
            if key.partition(".")[0] not in sections or key in ("defense.kind", "defense.unit"):
                raise UserError(
                    f"--set {key}: only keys under {' and '.join(sections)} apply here, and --method names the defence"
                )
        if self.epsilon is not None and method != "dp-sgd":
            raise UserError(f"--epsilon goes with --method dp-sgd: {method} gives no guarantee")
        epsilon = {} if self.epsilon is None else {"defense.epsilon": self.epsilon}
        return {**self.settings, "defense.kind": method} | epsilon


class Protection(ABC):
    settings: Defense
    defence: Any  # its docstring describes it, and `privacy()` gives its claim
    training: Training  # of the agent itself
    notes: list[str]

    @abstractmethod
    def like_it(self, name: str, count: int, rng: np.random.Generator) -> Like: ...

    @abstractmethod
    def plan_after(self, agent: Entry, shadows: Like) -> Plan:
        """The audit of all that is released."""

    @abstractmethod
    def cost(self, agent: Entry, before: Results, after: Results) -> tuple[Fields, bool]:
        """Each measure `before` and `after`, and whether the new agent learned enough to be worth an audit."""

    @abstractmethod
    def write(self, agent: Entry, folder: Path) -> tuple[Fields, Plan | None]:
        """The files, and an audit for a copy that acts only nearly as the agent does."""


def halfway(nothing: float, before: float, after: float) -> bool:
    """Whether it got at least half as far as the original from an agent that learned nothing. Higher is better."""
    return bool(2 * after >= nothing + before)
