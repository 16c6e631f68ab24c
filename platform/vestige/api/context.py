"""What the public functions share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

if TYPE_CHECKING:
    from vestige.runtime.run import Run

DEFAULT_STORE = "vestige-store"
Place = str | Path
ColumnRoles = Mapping[str, str | Sequence[str]] | Sequence[str] | Place | None


def console_for(quiet: bool, stderr: bool = True) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def run_in(out: Place, store: Place, address: str | None, quiet: bool, dry_run: bool = False) -> "Run":
    from vestige.runtime.run import Run
    from vestige.runtime.store import Store

    return Run(Path(out), Store(store), address, console_for(quiet), dry_run)


def several(names: Sequence[Any] | Place | None) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | Path) else () if names is None else names)]


@contextmanager
def callers_random_state() -> Iterator[None]:
    """Building a network seeds and draws from PyTorch's generator, which is the caller's too."""
    import torch

    with torch.random.fork_rng(devices=[]):
        yield
