"""Attacks: pure functions from labelled shadows and unlabelled targets to one score per target and record.

Every workflow takes its attacks from `ATTACKS`.
"""

from vestige_analysis.attacks.calibrated import (
    calibrated,
    calibrated_behaviour,
    calibrated_out,
    calibrated_policy,
    repeat_query,
)
from vestige_analysis.attacks.declaration import Attack
from vestige_analysis.attacks.logistic import critic_lr, return_only
from vestige_analysis.attacks.pan import pan
from vestige_analysis.attacks.rmia import rmia
from vestige_analysis.attacks.voting import critic_dnn, yang

# Raise this when a change makes an attack give other scores for the same signals.
ATTACKS_VERSION = 1
ATTACKS: dict[str, Attack] = {
    "calibrated": calibrated,
    "calibrated-out": calibrated_out,
    "repeat-query": repeat_query,
    "critic-lr": critic_lr,
    "critic-dnn": critic_dnn,
    "calibrated-policy": calibrated_policy,
    "rmia": rmia,
    "yang": yang,
    "calibrated-behaviour": calibrated_behaviour,
    "pan": pan,
    "return-only": return_only,
}
