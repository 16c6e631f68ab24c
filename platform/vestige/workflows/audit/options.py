"""An audit's arguments, checked against each other."""

from enum import IntEnum
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from vestige.agents.model import Hints
from vestige.agents.outside import NORM_SUFFIX
from vestige.records.logs.columns import Columns
from vestige.runtime.seeds import derived
from vestige.runtime.settings import Count, Number, Section, Whole
from vestige.workflows.attacks import AttackNames
from vestige_analysis.attacks import ATTACKS

AS_THEY_STAND = ("critic-lr", "return-only")  # these attacks are run on their signals, with or without shadows
FOR_ENVIRONMENTS = {"non_members": "--non-members", "wrappers": "--wrapper", "step_limit": "--step-limit"}
FOR_ENVIRONMENTS |= {
    "rollouts": "--rollouts",
    "expected_return": "--expected-return",
    "export_policy": "--export-policy",
}
FOR_LOGS = {"held_out": "--held-out", "columns": "--column", "train_steps": "--train-steps"}
FOR_LOGS |= {"expected_error": "--expected-error"}


class Stream(IntEnum):
    """The numbers decide stored keys: never change them."""

    RECORDS = 0
    PROBE = 1
    SHADOWS = 2
    ATTACKS = 3


class Options(Section):
    agent: str
    env: str | None
    dataset: str | None
    members: Path | None
    non_members: Path | None
    held_out: str | None
    columns: Columns
    wrappers: list[str]
    step_limit: Count | None = Field(le=100_000)
    vecnormalize: Path | None
    trust_pickle: bool
    outputs: dict[str, str]
    frame_stack: Count | None = Field(le=1000)
    gamma: Number | None = Field(gt=0, le=1)
    rescale_actions: bool | None
    expected_return: Number | None
    expected_error: Number | None = Field(ge=0)
    max_auc: Number | None = Field(gt=0.5, le=1)
    train: str | None
    train_steps: Count | None = Field(le=100_000_000)
    shadows: Whole = Field(le=1000)
    rollouts: Count | None = Field(le=1000)
    seed: Whole = Field(lt=2**128)
    export_policy: Path | None
    attacks: AttackNames
    parameters: dict[str, dict[str, Any]]

    @property
    def hints(self) -> Hints:
        target = 0 if self.dataset else self.expected_return  # on a log, a transformer gets the log's own returns
        return Hints(self.outputs, self.frame_stack, self.gamma, self.rescale_actions, target)

    @property
    def probe_seed(self) -> int:
        return derived(self.seed, Stream.PROBE)

    @model_validator(mode="after")
    def _one_source_of_records(self) -> Self:
        if bool(self.env) == bool(self.dataset):
            raise ValueError("name either the environment that it trained in with --env, or its log with --dataset")
        if self.env and not self.members:
            raise ValueError("--env needs --members, a list of the seeds or files that the agent trained on")
        if self.dataset and bool(self.held_out) == bool(self.members):
            raise ValueError(
                "--dataset needs either --held-out, with like episodes that the agent never saw, or --members, "
                "which lists the episodes or owners of the dataset that it trained on"
            )
        for name, option in (FOR_LOGS if self.env else FOR_ENVIRONMENTS).items():
            if getattr(self, name) not in (None, [], {}):
                raise ValueError(
                    f"{option} goes with {'--dataset' if self.env else '--env'}, and has no meaning in this "
                    "audit. Leave it out"
                )
        return self

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        if self.shadows == 1 or (self.train and not self.shadows):
            raise ValueError("--shadows must be at least 2, or 0 to train none")
        if self.train and self.train_steps:
            raise ValueError("--train-steps does not reach your own training function: set the steps there")
        export, trains = self.export_policy, self.shadows and (self.train or self.dataset)
        for path in filter(Path.exists, (export, export.with_suffix(NORM_SUFFIX)) if export else ()):
            raise ValueError(f"{path} exists and would be overwritten: choose another --export-policy")
        for name in () if trains else sorted({*self.attacks} & ATTACKS.keys() - {*AS_THEY_STAND}):
            advice = "pass --trainer, which makes them" if self.env else "--shadows cannot be 0"
            raise ValueError(f"the attack {name} learns from shadow agents: {advice}")
        for name in sorted({*self.attacks} & {"pan", "return-only"}) if self.dataset else ():
            raise ValueError(f"the attack {name} reads the agent's returns, and a log's returns are not the agent's")
        return self
