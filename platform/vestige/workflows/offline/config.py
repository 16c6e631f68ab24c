"""The settings of an offline study."""

from typing import Literal

from pydantic import Field

from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.runtime.settings import Count, Names, Number, Study
from vestige.training.ppo.defence import Defense
from vestige.workflows.attacks import ON_LOGS, AttackNames
from vestige.workflows.study.config import Members
from vestige.workflows.unlearning.config import Source
from vestige_analysis.verdicts.release import TOLERATED_AUC


class Data(Source):
    episodes_per_owner: Count = Field(1, le=1000, description="in a collected log. A source has its own owners")


class Owners(Members):
    audited: Count = Field(1000, ge=4, description="the most owners of the pool that the attacks are scored on")


class Config(Study):
    study: Literal["offline"] = "offline"
    task: str | None = Field(None, description="a Gymnasium id; `null` is the dataset's own, or Hopper-v5")
    step_limit: Count | None = Field(None, le=100_000, description="`null` keeps the dataset's, or the task's")
    data: Data = Data()
    records: Owners = Owners()
    agent: AgentSettings = AgentSettings()
    targets: Count = Field(1, le=1000, description="agents under audit, each with its own members")
    shadows: Count = Field(4, ge=2, le=1000, description="agents that the attacks learn from")
    rollouts: Count = Field(20, ge=2, le=10_000, description="episodes in which each target's return is measured")
    attacks: AttackNames = Field(list(ON_LOGS), min_length=1, description="names, or `module:object`")
    signals: Names = Field([], description="your own")
    tolerated_auc: Number = Field(TOLERATED_AUC, gt=0.5, lt=1, description="what `no-leak-detected` must exclude")
    defense: Defense = Defense()
