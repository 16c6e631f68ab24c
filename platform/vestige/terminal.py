"""What the commands print."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from vestige.commands import PlannedAgent

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_plan(agents: list[PlannedAgent]) -> None:
    table = Table("agent", "records", "most steps", "action", box=None)
    for agent in agents:
        table.add_row(agent.name, str(agent.records), f"{agent.max_frames:,}", "stored" if agent.stored else "train")
    stored = sum(agent.stored for agent in agents)
    console.print(table, f"Would train {len(agents) - stored} and reuse {stored}.")


def show_results(results: dict[str, Any], folder: Path) -> None:
    (_show_methods if "methods" in results else _show_attacks)(results)
    console.print(f"Report: {folder / 'report.html'}")


def show_dataset(about: dict[str, Any]) -> None:
    actions = "discrete" if about["discrete"] else f"of shape {tuple(about['action_shape'])}"
    lines = [
        "{format} dataset of {episodes:,} episodes and {steps:,} steps".format(**about),
        "{terminated:,} terminated, and {duplicates:,} repeat an earlier one".format(**about),
        f"task: {about['task'] or 'not named'}",
        f"observations of shape {tuple(about['observation_shape'])}, actions {actions}",
        "length: mean {mean:.1f}, from {min:,} to {max:,}".format(**about["length"]),
        "return: mean {mean:.5g}, from {min:.5g} to {max:.5g}".format(**about["return"]),
        f"sha256: {about['sha256']}",
    ]
    console.print("\n".join(lines + about["notes"]))


def _show_methods(results: dict[str, Any]) -> None:
    table = Table("method", "verdict", "AUC", "95% interval", "return", "time", box=None)
    for name, method in results["methods"].items():
        auc, interval = f"{method['auc']:.2f}", "{:.2f} to {:.2f}".format(*method["auc_interval"])
        table.add_row(name, method["verdict"], auc, interval, f"{method['return']:.4g}", f"{method['time_share']:.0%}")
    console.print("", table, "", sep="\n")
    if results["failed_controls"]:
        console.print(f"The audit cleared a control, so trust no approximate method: {results['failed_controls'][0]}")
    if poisoning := results["poisoning"]:
        console.print(
            "The poison cost {:.4g} of return ({:.4g} to {:.4g}).".format(
                poisoning["harm"], *poisoning["harm_interval"]
            )
        )


def _show_attacks(results: dict[str, Any]) -> None:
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
