"""The command line: a thin layer over the public functions."""

import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vestige.api import studies
from vestige.api.context import DEFAULT_STORE
from vestige.cli import own_agents
from vestige.cli.options import Address, Assignments, DryRun, Out, Store
from vestige.cli.terminal import console, show_dataset, show_plan, show_results
from vestige_analysis.errors import Failure, UserError

app = typer.Typer(
    help="Measure what a reinforcement-learning agent reveals about its training data, and remove data from it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
dataset = typer.Typer(help="Datasets of trajectories.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(dataset, name="dataset")

Source = Annotated[str, typer.Argument(metavar="PRESET|FILE", help="A preset's name, or a YAML file.")]
Wandb = Annotated[str | None, typer.Option(metavar="[ENTITY/]PROJECT", help="Mirror the public results in W&B.")]
WandbOffline = Annotated[bool, typer.Option("--wandb-offline", help="Write W&B's files, and upload nothing.")]


def _study_command(function: Callable[..., dict[str, Any]], summary: str) -> None:
    @app.command(function.__name__, help=summary)
    def command(
        source: Source,
        assignments: Assignments = None,
        out: Out = None,
        store: Store = DEFAULT_STORE,
        address: Address = None,
        dry_run: DryRun = False,
        wandb: Wandb = None,
        wandb_offline: WandbOffline = False,
    ) -> None:
        from vestige.runtime.settings import parse_overrides

        overrides, out = parse_overrides(assignments or []), out or Path("runs", Path(source).stem)
        if dry_run:
            show_plan(studies.dry_run(source, overrides, store=store))
            return
        results = function(
            source, overrides, out=out, store=store, address=address, wandb=wandb, wandb_offline=wandb_offline
        )
        console.print("Agents: {trained} trained, {cached} from the store".format(**results["agents"]))
        show_results(results, out)


_study_command(studies.run, "Run a study, such as demo or unlearning-demo, and write a report.")
_study_command(studies.sweep, "Run a study over many settings with Ray Tune, such as sweep-smoke.")
app.add_typer(own_agents.app)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders of finished runs.")], out: Out = None
) -> None:
    """Draw reports again, export their tables and figures, and compare several runs with the first."""
    from vestige_analysis.verdicts.comparison import comparable

    runs = {str(folder.resolve()): studies.report(folder) for folder in folders}
    for folder in folders:
        show_results(runs[str(folder.resolve())], folder)
        console.print(f"Tables and figures: {folder / 'export'}")
    if out or comparable(runs):
        out = out or Path("runs", "comparison")
        show_results(studies.compare(folders, out=out), out)


@app.command()
def dashboard(project: Annotated[str, typer.Argument(metavar="ENTITY/PROJECT")]) -> None:
    """Save Vestige's workspace to a W&B project."""
    console.print(studies.save_dashboard(project))


@dataset.command()
def info(
    source: Annotated[
        str, typer.Argument(metavar="PATH", help="A D4RL, d3rlpy, CSV or Parquet file, or a Minari folder or id.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    step_limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Where episodes end in a file that marks no time-outs.")
    ] = None,
) -> None:
    """Check a dataset and describe it."""
    about = studies.dataset_info(source, step_limit=step_limit)
    if as_json:
        print(json.dumps(about, indent=1))
    else:
        show_dataset(about)


@dataset.command()
def collect(
    task: Annotated[str, typer.Argument(metavar="ENV", help="Hopper-v5, HalfCheetah-v5 or Walker2d-v5.")],
    episodes: Annotated[int, typer.Option(metavar="N", help="How many.")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="A new folder.")],
    step_limit: Annotated[int | None, typer.Option(metavar="N", help="Steps in an episode.  [default: 1000]")] = None,
    noise: Annotated[float, typer.Option(help="The standard deviation of the noise on actions.")] = 0.2,
    seed: Annotated[int, typer.Option(help="Decides the starts and the noise.")] = 0,
) -> None:
    """Log episodes of a shipped behaviour policy as a Minari dataset."""
    show_dataset(studies.collect_dataset(task, episodes, out=out, step_limit=step_limit, noise=noise, seed=seed))


def main() -> None:
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once
        received.append(number)
        os.write(2, b"\nStopping. What has finished is stored: run the command again to go on.\n")
        sys.exit()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
    try:
        app()
    except (UserError, Failure) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    finally:
        if received:  # whatever Ray has made of the exit on its way here
            sys.exit(128 + received[0])
