"""Defences of agents that learn from a log, by `defense.kind`."""

from vestige.defences.offline.baselines import ActionsOnly, ActorOnly, EarlyStopping, WeightDecay
from vestige.defences.offline.cross_fit import CrossFit
from vestige.defences.offline.defence import OfflineDefence
from vestige.defences.offline.dp_owner import OwnerDP
from vestige.defences.offline.own import own_defence
from vestige.runtime.plugins import Parameters
from vestige.training.ppo.defence import KINDS
from vestige_analysis.errors import UserError

DEFENCES: dict[str, type[OfflineDefence]] = {
    "none": OfflineDefence,
    "cross-fit": CrossFit,
    "dp-sgd": OwnerDP,
    "early-stopping": EarlyStopping,
    "weight-decay": WeightDecay,
    "actor-only": ActorOnly,
    "actions-only": ActionsOnly,
}


def offline_defence(kind: str, parameters: Parameters) -> type[OfflineDefence]:
    if kind not in KINDS:
        return own_defence(kind, parameters)
    if kind not in DEFENCES:
        raise UserError(f"{kind} is a defence for agents that play. For a log there are {', '.join([*DEFENCES][1:])}")
    return DEFENCES[kind]
