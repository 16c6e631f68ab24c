"""The command line: a thin layer over `vestige.commands`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from vestige import commands
from vestige.terminal import console, show_dataset, show_plan, show_results
from vestige_analysis.errors import UserError

app = typer.Typer(
    help="Measure what a reinforcement-learning agent reveals about its training data, and remove data from it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
dataset = typer.Typer(help="Datasets of trajectories.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(dataset, name="dataset")


@app.command()
def run(
    source: Annotated[
        str, typer.Argument(metavar="PRESET|FILE", help="A preset, such as demo or unlearning-demo, or a YAML file.")
    ],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override one setting. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the results go.  [default: runs/PRESET]")
    ] = None,
    store: Annotated[
        str, typer.Option(metavar="DIR|URI", envvar="VESTIGE_STORE", help="Where agents are kept for reuse.")
    ] = commands.DEFAULT_STORE,
    address: Annotated[
        str | None,
        typer.Option(metavar="RAY", envvar="RAY_ADDRESS", help="A Ray cluster. Without it, one starts on loopback."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be trained, and stop.")] = False,
) -> None:
    """Run a study of membership attacks or of unlearning, and write a report."""
    from vestige.settings import parse_overrides

    overrides = parse_overrides(assignments or [])
    if dry_run:
        show_plan(commands.dry_run(source, overrides, store=store))
        return
    out = out or Path("runs", Path(source).stem)
    results = commands.run(source, overrides, out=out, store=store, address=address)
    console.print("Agents: {trained} trained, {cached} from the store".format(**results["agents"]))
    show_results(results, out)


@app.command()
def report(folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders that `run` wrote.")]) -> None:
    """Draw the reports of finished runs again, from their results."""
    for folder in folders:
        show_results(commands.report(folder), folder)


@dataset.command()
def info(
    source: Annotated[str, typer.Argument(metavar="PATH", help="A D4RL or d3rlpy file, or a Minari folder or id.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    step_limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Where episodes end in a file that marks no time-outs.")
    ] = None,
) -> None:
    """Check a dataset and describe it."""
    about = commands.dataset_info(source, step_limit=step_limit)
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
    show_dataset(commands.collect_dataset(task, episodes, out=out, step_limit=step_limit, noise=noise, seed=seed))


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
