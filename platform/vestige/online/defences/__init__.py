"""Defences, by `defense.kind` and, where it has one, `defense.unit`."""

from vestige.online.defences.actor_only import ActorOnly
from vestige.online.defences.base import Defence
from vestige.online.defences.critic_noise import CriticNoise
from vestige.online.defences.distill import Distill
from vestige.online.defences.dp_lsl import LeastSquaresStart
from vestige.online.defences.dp_map import MapDP
from vestige.online.defences.dp_transition import TransitionDP
from vestige.online.defences.settings import Defense

DEFENCES: dict[tuple[str, str | None], type[Defence]] = {
    ("none", None): Defence,
    ("critic-noise", None): CriticNoise,
    ("dp-sgd", "transition"): TransitionDP,
    ("dp-sgd", "map"): MapDP,
    ("dp-lsl", None): LeastSquaresStart,
    ("actor-only", None): ActorOnly,
    ("distill", None): Distill,
}


def defence_for(settings: Defense) -> Defence:
    unit = (settings.unit or "transition") if settings.kind == "dp-sgd" else None
    return DEFENCES[settings.kind, unit](settings)
