"""The command line: a thin layer over `vestige.commands`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from vestige import commands
from vestige_analysis.errors import UserError

app = typer.Typer(
    help="Measure what a reinforcement-learning agent reveals about the maps it trained on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


@app.command()
def run(
    source: Annotated[
        str, typer.Argument(metavar="PRESET|FILE", help="A preset, such as smoke or demo, or a YAML file.")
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
    """Train a target and its shadows, attack the target, and write a report."""
    from vestige.settings import parse_overrides

    overrides = parse_overrides(assignments or [])
    if dry_run:
        _show_plan(commands.dry_run(source, overrides, store=store))
        return
    out = out or Path("runs", Path(source).stem)
    results = commands.run(source, overrides, out=out, store=store, address=address)
    console.print("Agents: {trained} trained, {cached} from the store".format(**results["agents"]))
    _show_results(results, out)


@app.command()
def report(folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders that `run` wrote.")]) -> None:
    """Draw the reports of finished runs again, from their results."""
    for folder in folders:
        _show_results(commands.report(folder), folder)


def _show_plan(agents: list[commands.PlannedAgent]) -> None:
    table = Table("agent", "records", "most frames", "action", box=None)
    for agent in agents:
        table.add_row(agent.name, str(agent.records), f"{agent.max_frames:,}", "stored" if agent.stored else "train")
    stored = sum(agent.stored for agent in agents)
    console.print(table, f"Would train {len(agents) - stored} and reuse {stored}.")


def _show_results(results: dict[str, Any], folder: Path) -> None:
    table = Table("attack", "needs", "AUC", "95% interval", "accuracy", box=None)
    for name, attack in results["attacks"].items():
        interval = "{:.2f} to {:.2f}".format(*attack["auc_interval"])
        table.add_row(name, attack["needs"], f"{attack['auc']:.2f}", interval, f"{attack['accuracy']:.0%}")
    console.print("", table, "", sep="\n")
    console.print(f"Verdict: {results['verdict']}", style="bold")
    console.print(results["reason"])
    if release := results["release"]:
        console.print("; ".join(f"{name.capitalize()}: {judged['verdict']}" for name, judged in release.items()))
    if "twin" in results:
        _show_defence(results)
    console.print(f"Report: {folder / 'report.html'}")


def _show_defence(results: dict[str, Any]) -> None:
    for name, arm in ("Defended", results), ("Undefended twin", results["twin"]):
        returns = "{member_return:.2f} on members and {non_member_return:.2f} elsewhere".format(**arm["utility"])
        console.print(
            f"{name}: return {returns}; {arm['strongest']} has AUC {arm['attacks'][arm['strongest']]['auc']:.2f}"
        )
    if results["defense"]["stops_learning"]:
        console.print("The defence stops the agent from learning, so a failed attack shows nothing.")
    if (privacy := results["privacy"]) and privacy["epsilon"]:
        console.print("ε = {epsilon:.3g} at δ = {delta:g}, for one {unit}. {caveat}".format(**privacy))


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
