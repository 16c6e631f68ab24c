"""Defences, by `defense.kind` and, where it has one, `defense.unit`."""

from vestige.defences.actor_only import ActorOnly
from vestige.defences.critic_noise import CriticNoise
from vestige.defences.distill import Distill
from vestige.defences.dp_lsl import LeastSquaresStart
from vestige.defences.dp_map import MapDP
from vestige.defences.dp_transition import TransitionDP
from vestige.training.ppo.defence import Defence, Defense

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
