"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override one setting. Repeatable.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the results go.  [default: under runs/]")]
Store = Annotated[str, typer.Option(metavar="DIR|URI", envvar="VESTIGE_STORE", help="Where agents are kept for reuse.")]
Address = Annotated[
    str | None,
    typer.Option(metavar="RAY", envvar="RAY_ADDRESS", help="A Ray cluster. Without it, one starts on loopback."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would be trained, and stop.")]
