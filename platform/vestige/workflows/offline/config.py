"""The settings of an offline study."""

from typing import Literal

from pydantic import Field

from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.defences.settings import DefenceSettings
from vestige.runtime.settings import Count, Names, Number, Study
from vestige.workflows.evaluate.attacks import ON_LOGS, AttackNames
from vestige.workflows.study.config import Members
from vestige.workflows.unlearning.config import Source
from vestige_analysis.evidence import TOLERATED_AUC


class Data(Source):
    episodes_per_owner: Count = Field(1, le=1000)
    """How many episodes each owner has in a collected log. A dataset of yours has its own owners."""


class Owners(Members):
    audited: Count = Field(1000, ge=4)
    """The most owners on whom the attacks are scored."""


class Config(Study):
    study: Literal["offline"] = "offline"
    """This key selects an offline study."""
    task: str | None = None
    """The Gymnasium id of the task in which returns are measured. Without it, it is the dataset's own, or Hopper-v5."""
    step_limit: Count | None = Field(None, le=100_000)
    """The most steps in an episode. Without it, that is the dataset's or the task's limit."""
    data: Data = Data()
    records: Owners = Owners()
    agent: AgentSettings = AgentSettings()
    targets: Count = Field(1, le=1000)
    """The number of agents under audit, each with its own members."""
    shadows: Count = Field(4, ge=2, le=1000)
    """The number of shadow agents, from which the attacks learn."""
    rollouts: Count = Field(20, ge=2, le=10_000)
    """The number of episodes in which each target's return is measured."""
    attacks: AttackNames = Field(list(ON_LOGS), min_length=1)
    """The attacks, each a name or `module:object`. One that needs more than the agent shows is left out."""
    signals: Names = Field([])
    """Signals of your own, as `module:object`, which the calibrated attacks weigh with their own."""
    tolerated_auc: Number = Field(TOLERATED_AUC, gt=0.5, lt=1)
    """The AUC that every attack must be shown to stay under for `no-leak-detected`."""
    defense: DefenceSettings = DefenceSettings()
