"""Membership attacks, their statistics and the report. Arrays in, arrays out: nothing here trains or runs an agent.

The names in `__all__` are the public interface. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vestige_analysis.errors import UserError

if TYPE_CHECKING:
    from vestige_analysis.arrays import analyse, calibrate
    from vestige_analysis.attacks.declaration import attack
    from vestige_analysis.signals import Scores, Shadow, Signals

__all__ = ["Scores", "Shadow", "Signals", "UserError", "analyse", "attack", "calibrate"]
_HOMES = {"analyse": "arrays", "calibrate": "arrays", "attack": "attacks.declaration"}
_HOMES |= dict.fromkeys(("Scores", "Shadow", "Signals"), "signals")


def __getattr__(name: str) -> Any:
    """Import on first use: the command line needs `UserError` long before it needs SciPy."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
