"""The settings of an unlearning study."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from vestige.agents.behaviours import NOISE
from vestige.agents.d3rlpy.settings import AgentSettings
from vestige.runtime.settings import Count, Names, Number, Section, Study
from vestige.unlearning import CONTROLS, METHODS, spelled
from vestige.workflows.evaluate.attacks import AttackNames
from vestige_analysis.evidence import MARGIN, TOLERATED_LOSS
from vestige_analysis.verdicts.unlearning import CALIBRATED

PAPERS_SHARE = 0.01  # of a training's steps, which TrajDeleter's paper gives an unlearning method
USUAL_METHODS = [name for name in METHODS if name not in ("neggrad+", "kurmanji-scrub", "relearn")]


class Source(Section):
    source: str | None = None
    """The path of a dataset. Without it, the study collects one with the task's behaviour policy."""
    columns: dict[str, str | list[str]] | str | None = None
    """A table's columns by role, such as `data.columns.episode=stay_id`, or a YAML file of them."""
    noise: Number = Field(NOISE, ge=0, le=10)
    """The standard deviation of the noise on the behaviour policy's actions."""


class Data(Source):
    episodes: Count | None = None
    """How many episodes are used. Without it, that is all of a source, or 400 collected ones."""
    forget_share: Number = Field(0.05, gt=0, lt=1)
    """The share of the original agent's trajectories that is to be forgotten."""
    unseen: Count | None = Field(None, ge=2)
    """How many trajectories are held out from the original. Without it, as many as are forgotten."""
    forget: Literal["random", "block"] = "random"
    """With `block`, the forgotten and the never-seen trajectories are the dataset's last ones. In a dataset that the
    study collects, those come from another policy, and so have states of their own."""
    poison: Literal["mean-action", "reversed"] | None = None
    """Add poisoned copies of trajectories, and make those the ones to forget."""


class Unlearning(Section):
    steps: Count | None = Field(None, le=100_000_000)
    """The number of updates that each approximate method may take. Without it, that is 1% of `agent.steps`."""
    forgetting_share: Number = Field(0.8, ge=0, le=1)
    """The share of the steps in which TrajDeleter forgets, or SCRUB alternates. The rest restore the return."""
    strength: Number = Field(1.0, ge=0, le=1e6)
    """TrajDeleter's λ, and the weight with which SCRUB leaves the original on forgotten states."""
    anchor: Number = Field(1.0, ge=0, le=1e6)
    """The weight with which TrajDeleter and SCRUB follow the original on retained states."""
    shrink: Number = Field(0.7, ge=0, le=1)
    """The factor by which `shrink-perturb` multiplies the weights, as `relearn` does those of the critics."""
    noise: Number = Field(0.5, ge=0, le=100)
    """The noise that those two methods add, as a share of each layer's standard deviation."""
    learning_rate: Number = Field(0.003, gt=0, le=1)
    """The learning rate of `relearn`."""
    ascent: Number = Field(0.1, ge=0, le=1e6)
    """The weight of the forgotten actions in the loss of `neggrad+`."""
    shards: Count = Field(4, ge=2, le=1000)
    """The number of shards of `sharded`. They share `agent.steps`."""

    def for_methods(self, default_steps: int) -> dict[str, float]:
        steps = self.steps or default_steps
        return self.model_dump() | {"steps": steps, "forgetting_steps": round(steps * self.forgetting_share)}


class TrajAuditor(Section):
    shadows: Count = Field(16, ge=3, le=1000)
    """The number of fine-tuned copies of the original."""
    steps: Count | None = Field(None, le=100_000_000)
    """The number of updates of each copy. Without it, that is half of `unlearning.steps`."""
    draws: Count = Field(4, le=100)
    """How many times each state is perturbed."""
    noise: Number = Field(0.08, ge=0, le=10)
    """The size of a perturbation, in standard deviations of each coordinate."""
    critic: Literal["original", "own"] = "original"
    """Whose critic values an agent's actions: the original's, or the agent's own."""
    alpha: Number = Field(0.05, gt=0, lt=1)
    """The share of the trajectories that its threshold rejects in the shadows themselves."""
    released: bool = False
    """Whether the procedure of the authors' code runs too. It is told the labels, and so is only a diagnostic."""


class OrlAuditor(Section):
    hidden: list[Count] = Field([128, 128], min_length=1, max_length=8)
    """The sizes of the hidden layers of ORL-Auditor's critic."""
    steps: Count = Field(4000, le=100_000_000)
    """The number of updates of that critic."""
    alpha: Number = Field(0.01, gt=0, lt=1)
    """The level of Grubbs' test."""


class Config(Study):
    study: Literal["unlearning"] = "unlearning"
    """This key selects an unlearning study."""
    task: str | None = None
    """The Gymnasium id of the task in which returns are measured. Without it, it is the dataset's own, or Hopper-v5."""
    step_limit: Count | None = Field(None, le=100_000)
    """The most steps in an episode. Without it, that is the dataset's or the task's limit."""
    data: Data = Data()
    agent: AgentSettings = AgentSettings()
    unlearning: Unlearning = Unlearning()
    methods: Names = USUAL_METHODS
    """The unlearning methods, each a name or `module:object`. `none` and `retrain` always run."""
    controls: Names = Field(list(CONTROLS))
    """The fake deletions that the audit must not clear."""
    attacks: AttackNames = Field([CALIBRATED])
    """The attacks that test every method, each a name or `module:object`. `calibrated` always runs."""
    signals: Names = Field([])
    """Signals of your own, as `module:object`, which the calibrated audit weighs with its own."""
    auditors: Names = Field([])
    """Auditors of your own, as `module:object`."""
    targets: Count = Field(1, le=1000)
    """The number of original agents, each with its own seed and forgotten trajectories."""
    references: Count = Field(8, ge=4, le=1000)
    """The number of reference agents, which the calibrated audit and ORL-Auditor share."""
    u_lira: bool = False
    """Whether each method is also applied to the references, so that U-LiRA can run."""
    rollouts: Count = Field(20, ge=2, le=10_000)
    """The number of episodes in which each agent's return is measured."""
    margin: Number = Field(MARGIN, gt=0, lt=0.5)
    """How far from retraining's AUC a method may be and still be `not-detectable`."""
    tolerated_loss: Number = Field(TOLERATED_LOSS, ge=0, le=1)
    """The share of retraining's return that a method may lose and still be `not-detectable`."""
    trajauditor: TrajAuditor = TrajAuditor()
    orl_auditor: OrlAuditor = OrlAuditor()

    @field_validator("methods", "controls")
    @classmethod
    def _known(cls, written: list[str], about: ValidationInfo) -> list[str]:
        known, always = (METHODS, ["none", "retrain"]) if about.field_name == "methods" else (CONTROLS, [])
        return list(dict.fromkeys(always + [spelled(name, known) for name in written]))

    def method_settings(self) -> dict[str, float]:
        return self.unlearning.for_methods(max(1, round(self.agent.steps * PAPERS_SHARE)))

    @property
    def shadow_steps(self) -> int:
        """In TrajDeleter's code too, a shadow of TrajAuditor's takes half the steps of an unlearning method."""
        return self.trajauditor.steps or max(1, int(self.method_settings()["steps"]) // 2)
