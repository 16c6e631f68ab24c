"""Defences, by `defense.kind` and, where it has one, `defense.unit`."""

from vestige.defences.baselines import ActionsOnly, ActorOnly, EarlyStopping, WeightDecay
from vestige.defences.critic_noise import CriticNoise
from vestige.defences.cross_fit import CrossFit
from vestige.defences.distill import Distill
from vestige.defences.dp_lsl import LeastSquaresStart
from vestige.defences.dp_map import MapDP
from vestige.defences.dp_owner import OwnerDP
from vestige.defences.dp_transition import TransitionDP
from vestige.defences.own import OwnDefence
from vestige.defences.remix import Remix
from vestige.defences.settings import KINDS, DefenceSettings
from vestige.runtime.parts import Defence
from vestige.runtime.plugins import Parameters, is_own
from vestige_analysis.errors import UserError

DEFENCES: dict[tuple[str, str | None], type[Defence]] = {
    ("none", None): Defence,
    ("critic-noise", None): CriticNoise,
    ("dp-sgd", "transition"): TransitionDP,
    ("dp-sgd", "map"): MapDP,
    ("dp-sgd", "owner"): OwnerDP,
    ("dp-lsl", None): LeastSquaresStart,
    ("actor-only", None): ActorOnly,
    ("distill", None): Distill,
    ("remix", None): Remix,
    ("cross-fit", None): CrossFit,
    ("early-stopping", None): EarlyStopping,
    ("weight-decay", None): WeightDecay,
    ("actions-only", None): ActionsOnly,
}


def defence_for(settings: DefenceSettings, parameters: Parameters | None = None, on_log: bool = False) -> Defence:
    if settings.kind in KINDS:
        unit = settings.unit or ("owner" if on_log else "transition")
        if settings.kind == "dp-sgd" and on_log != (unit == "owner"):
            raise UserError("defense.unit is owner for an agent that learns from a log, and else map or transition")
        defence = DEFENCES[settings.kind, unit if settings.kind == "dp-sgd" else None]()
    else:
        defence = OwnDefence(settings.kind, parameters or {})
    defence.settings = settings
    return defence


def check_offered(method: str, records: str) -> None:
    """Whether `protect` can use this defence on "maps" or on "logs"."""
    offered = [kind for (kind, _), defence in DEFENCES.items() if records in defence.protects]
    if method not in offered and not is_own("defence", method):
        raise UserError(f"--method {method}: on {records}, choose from {', '.join(offered)}")
