"""Defences, by `defense.kind` and, where it has one, `defense.unit`."""

from vestige.defences.baselines import ActionsOnly, ActorOnly, EarlyStopping, WeightDecay
from vestige.defences.critic_noise import CriticNoise
from vestige.defences.cross_fit import CrossFit
from vestige.defences.distill import Distill
from vestige.defences.dp_lsl import LeastSquaresStart
from vestige.defences.dp_map import MapDP
from vestige.defences.dp_transition import TransitionDP
from vestige.defences.own import OwnDefence
from vestige.defences.remix import Remix
from vestige.runtime.plugins import Parameters
from vestige.training.ppo.defence import KINDS, Defence, Defense
from vestige_analysis.errors import UserError

DEFENCES: dict[tuple[str, str | None], type[Defence]] = {
    ("none", None): Defence,
    ("critic-noise", None): CriticNoise,
    ("dp-sgd", "transition"): TransitionDP,
    ("dp-sgd", "map"): MapDP,
    ("dp-lsl", None): LeastSquaresStart,
    ("actor-only", None): ActorOnly,
    ("distill", None): Distill,
    ("remix", None): Remix,
    ("cross-fit", None): CrossFit,
    ("early-stopping", None): EarlyStopping,
    ("weight-decay", None): WeightDecay,
    ("actions-only", None): ActionsOnly,
}


def defence_for(settings: Defense, parameters: Parameters | None = None) -> Defence:
    if settings.kind not in KINDS:
        return OwnDefence(settings, parameters or {})
    unit = (settings.unit or "transition") if settings.kind == "dp-sgd" else None
    if unit == "owner":
        raise UserError("defense.unit: owner is for an agent that learns from a log. Here it is map or transition")
    return DEFENCES[settings.kind, unit](settings)
