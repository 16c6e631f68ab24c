"""Attacks: pure functions from labelled shadows and unlabelled targets to one score per target and record.

Every workflow takes its attacks from `ATTACKS`.
"""

from vestige_analysis.attacks import calibrated, logistic, pan, rmia, voting
from vestige_analysis.attacks.declaration import Attack

# Raise one when a change makes an attack give other scores for the same signals.
ATTACKS_VERSION, LOG_ATTACKS_VERSION = 2, 3
ATTACKS: dict[str, Attack] = {
    "white-box": calibrated.white_box,
    "chosen-queries": calibrated.chosen_queries,
    "calibrated": calibrated.calibrated,
    "calibrated-out": calibrated.calibrated_out,
    "repeat-query": calibrated.repeat_query,
    "critic-lr": logistic.critic_lr,
    "critic-dnn": voting.critic_dnn,
    "calibrated-policy": calibrated.calibrated_policy,
    "rmia": rmia.rmia,
    "yang": voting.yang,
    "calibrated-behaviour": calibrated.calibrated_behaviour,
    "pan": pan.pan,
    "return-only": logistic.return_only,
}
