"""What the public functions share."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console

from vestige.runtime.settings import validated
from vestige.workflows.options import Options, StoreOptions
from vestige_analysis.results import Fields

if TYPE_CHECKING:
    from vestige.runtime.run import Run

Model = TypeVar("Model", bound=Options)
Place = str | Path
ColumnRoles = Mapping[str, str | Sequence[str]] | Sequence[str] | Place | None


def console_for(quiet: bool, stderr: bool = True) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)


def run_in(
    out: Place, store: Place, address: str | None, quiet: bool, dry_run: bool = False, device: str = "auto"
) -> "Run":
    from vestige.runtime.run import Run
    from vestige.runtime.store import Store

    return Run(Path(out), Store(store), address, console_for(quiet), dry_run, device)


def run_for(options: Any) -> "Run":
    return run_in(options.out, options.store, options.address, options.quiet, options.dry_run, options.device)


def command(model: type[Model]) -> Callable[[Callable[[Model], Any]], Callable[..., Fields]]:
    """Make a function of a command's options public: its parameters are then the model's fields."""

    def decorate(function: Callable[[Model], Any]) -> Callable[..., Fields]:
        signature = model.signature()

        @functools.wraps(function)
        def public(*arguments: Any, **named: Any) -> Fields:
            options = validated(model, signature.bind(*arguments, **named).arguments)
            if not isinstance(options, StoreOptions):  # it opens no agent, and need not wait for PyTorch
                return dict(function(options))
            from vestige.workflows.in_memory import as_files

            with callers_random_state(), as_files(options) as on_disk:
                return dict(function(on_disk))

        vars(public).update(__signature__=signature, options=model)
        return public

    return decorate


@contextmanager
def callers_random_state() -> Iterator[None]:
    """Building a network seeds and draws from PyTorch's generator, which is the caller's too."""
    import torch

    with torch.random.fork_rng(devices=[]):
        yield
