"""The settings of an unlearning study."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from vestige.agents.behaviours import NOISE
from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.runtime.settings import Count, Names, Number, Section, Study
from vestige.unlearning import CONTROLS, METHODS, spelled
from vestige.workflows.attacks import AttackNames
from vestige_analysis.verdicts.deletion import MARGIN, TOLERATED_LOSS
from vestige_analysis.verdicts.unlearning import CALIBRATED

PAPER_STEPS = 1_000_000  # the paper's other step counts become shares of this
USUAL_METHODS = [name for name in METHODS if name not in ("neggrad+", "kurmanji-scrub", "relearn")]


class Source(Section):
    source: str | None = Field(None, description="a dataset; `null` collects one with the task's behaviour policy")
    columns: dict[str, str | list[str]] | str | None = Field(None, description="of a table, by role, or a YAML file")
    noise: Number = Field(NOISE, ge=0, le=10, description="added to the behaviour policy's actions")


class Data(Source):
    episodes: Count | None = Field(None, description="how many to use; `null` is all of a source, or collects 400")
    forget_share: Number = Field(0.05, gt=0, lt=1, description="of the original's training trajectories")
    unseen: Count | None = Field(None, ge=2, description="held out from the original; `null` matches the forgotten")
    poison: Literal["mean-action", "reversed"] | None = Field(None, description="forget poisoned copies instead")


class Unlearning(Section):
    steps: Count | None = Field(None, le=100_000_000, description="of each method; `null` is 1% of agent.steps")
    forgetting_share: Number = Field(0.8, ge=0, le=1, description="of TrajDeleter's steps; the rest is convergence")
    strength: Number = Field(1.0, ge=0, le=1e6, description="TrajDeleter's λ, and SCRUB's weight of leaving")
    anchor: Number = Field(1.0, ge=0, le=1e6, description="the weight of their distance from the original")
    shrink: Number = Field(0.7, ge=0, le=1, description="by which `shrink-perturb` and `relearn` shrink weights")
    noise: Number = Field(0.5, ge=0, le=100, description="that they add, as a share of each layer's spread")
    learning_rate: Number = Field(0.003, gt=0, le=1, description="of `relearn`")
    ascent: Number = Field(0.1, ge=0, le=1e6, description="the weight of the forgotten actions in `neggrad+`")
    shards: Count = Field(4, ge=2, le=1000, description="of `sharded`; they share agent.steps")

    def for_methods(self, default_steps: int) -> dict[str, float]:
        steps = self.steps or default_steps
        return self.model_dump() | {"steps": steps, "forgetting_steps": round(steps * self.forgetting_share)}


class TrajAuditor(Section):
    shadows: Count = Field(5, ge=3, le=1000)
    steps: Count | None = Field(None, le=100_000_000, description="of fine-tuning; `null` is 0.5% of agent.steps")
    draws: Count = Field(4, le=100, description="perturbations of each state")
    noise: Number = Field(0.08, ge=0, le=10, description="in standard deviations of each coordinate")
    critic: Literal["original", "own"] = Field("original", description="whose critic values an agent's actions")
    alpha: Number = Field(1e-4, gt=0, lt=1)


class OrlAuditor(Section):
    hidden: list[Count] = Field([128, 128], min_length=1, max_length=8, description="the layers of its critic")
    steps: Count = Field(4000, le=100_000_000, description="updates of its critic")
    alpha: Number = Field(0.01, gt=0, lt=1)


class Config(Study):
    study: Literal["unlearning"] = "unlearning"
    task: str | None = Field(None, description="a Gymnasium id; `null` is the dataset's own, or Hopper-v5")
    step_limit: Count | None = Field(None, le=100_000, description="`null` keeps the dataset's, or the task's")
    data: Data = Data()
    agent: AgentSettings = AgentSettings()
    unlearning: Unlearning = Unlearning()
    methods: Names = Field(USUAL_METHODS, description="`none` and `retrain` are always among them")
    controls: Names = Field(list(CONTROLS))
    attacks: AttackNames = Field([CALIBRATED], description="names, or `module:object`; `calibrated` always runs")
    signals: Names = Field([], description="your own")
    auditors: Names = Field([], description="your own")
    targets: Count = Field(1, le=1000, description="originals, each with its own seed and forgotten trajectories")
    references: Count = Field(8, ge=4, le=1000, description="agents that the calibrated audit and ORL-Auditor share")
    u_lira: bool = Field(False, description="also apply each method to the references, and calibrate on those")
    rollouts: Count = Field(20, ge=2, le=10_000, description="episodes in which each agent's return is measured")
    margin: Number = Field(MARGIN, gt=0, lt=0.5, description="how far from retraining's AUC `not-detectable` may be")
    tolerated_loss: Number = Field(TOLERATED_LOSS, ge=0, le=1, description="of retraining's return")
    trajauditor: TrajAuditor = TrajAuditor()
    orl_auditor: OrlAuditor = OrlAuditor()

    @field_validator("methods", "controls")
    @classmethod
    def _known(cls, written: list[str], about: ValidationInfo) -> list[str]:
        known, always = (METHODS, ["none", "retrain"]) if about.field_name == "methods" else (CONTROLS, [])
        return list(dict.fromkeys(always + [spelled(name, known) for name in written]))

    def steps_like(self, papers: int) -> int:
        return max(1, round(self.agent.steps * papers / PAPER_STEPS))

    def method_settings(self) -> dict[str, float]:
        return self.unlearning.for_methods(self.steps_like(10_000))
