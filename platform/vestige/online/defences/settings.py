"""The `defense` section of a config. A key left at `null` takes the chosen kind's default."""

from typing import Literal

from pydantic import Field

from vestige.settings import Count, Number, Section


class Defense(Section):
    kind: Literal["none", "critic-noise", "dp-sgd", "dp-lsl", "actor-only", "distill"] = "none"
    r: Number | None = Field(None, ge=0, le=1, description="the share of values that get noise")
    unit: Literal["transition", "map"] | None = Field(None, description="what DP-SGD clips")
    sigma: Number | None = Field(None, ge=0, le=1e4, description="DP-SGD's noise")
    epsilon: Number | None = Field(None, gt=0, le=500, description="the ε that decides the noise")
    delta: Number | None = Field(None, ge=1e-15, lt=1)
    clip: Number | None = Field(None, gt=0, description="the largest norm of one unit's gradient")
    maps_per_round: Count | None = Field(None, le=4096, description="the expected size of a round's sample")
    steps_per_map: Count | None = Field(None, le=10_000, description="frames that a sampled map gets in a round")
    learning_rate: Number | None = Field(None, gt=0, le=1, description="Adam's, for one private step a round")
    repeatable: bool | None = Field(None, description="draw the noise from the seed, and give up the guarantee")
    public_records: Count | None = Field(None, le=100_000, description="records that the student trains on")
