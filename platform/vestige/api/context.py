"""What the public functions share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from vestige_analysis.errors import UserError

if TYPE_CHECKING:
    from vestige.runtime.run import Run

DEFAULT_STORE = "vestige-store"
Place = str | Path
ColumnRoles = Mapping[str, str | Sequence[str]] | Sequence[str] | Place | None


def console_for(quiet: bool, stderr: bool = True) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def run_in(
    out: Place, store: Place, address: str | None, quiet: bool, dry_run: bool = False, device: str = "auto"
) -> "Run":
    from vestige.runtime.run import Run
    from vestige.runtime.settings import Study, validated
    from vestige.runtime.store import Store

    device = "auto" if device.lower() == "auto" else validated(Study, {"device": device}).device
    return Run(Path(out), Store(store), address, console_for(quiet), dry_run, device)


def own_parameters(given: Mapping[str, Any], parts: Sequence[str | None], alone: bool) -> dict[str, dict[str, Any]]:
    """From a function's `settings`, the parameters of the `parts` that it was given. With `alone` it has no others."""
    from vestige.runtime.plugins import KINDS, check_named, is_own
    from vestige.runtime.settings import split_parameters

    parameters, others = split_parameters(given.get("settings"))
    for key in others if alone else ():
        raise UserError(
            f"--set {key}: here --set only reaches the parameters of your own parts, as parameters.NAME.KEY"
        )
    check_named(parameters, [name for name in parts if name and any(is_own(kind, name) for kind in KINDS)])
    return parameters


def several(names: Sequence[Any] | Place | None) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | Path) else () if names is None else names)]


@contextmanager
def callers_random_state() -> Iterator[None]:
    """Building a network seeds and draws from PyTorch's generator, which is the caller's too."""
    import torch

    with torch.random.fork_rng(devices=[]):
        yield
