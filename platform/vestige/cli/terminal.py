"""What the commands print."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

from rich.table import Column, Table

from vestige.api.context import console_for
from vestige.runtime.jobs import PlannedAgent
from vestige_analysis.reports import protection
from vestige_analysis.reports.wording import about_the_gate, about_the_total, next_step
from vestige_analysis.results import Fields, Results

console = console_for(quiet=False, stderr=False)


def show_plan(agents: list[PlannedAgent]) -> None:
    table = Table("agent", "records", "most steps", "action", box=None)
    for agent in agents:
        steps = f"{agent.max_frames:,}" if agent.max_frames else ""
        table.add_row(agent.name, str(agent.records), steps, "stored" if agent.stored else "train")
    stored = sum(agent.stored for agent in agents)
    console.print(table, f"Would train {len(agents) - stored} and reuse {stored}.")


def show_results(results: Fields, folder: Path) -> None:
    shows = {"sweep": _show_sweep, "comparison": _show_differences}
    shows |= {"unlearning": _show_methods, "deletion": _show_deletion, "protection": _show_protection}
    shows |= {"map-deletion": _show_map_deletion, "release": _show_release}
    if results["kind"] == "audit":
        _show_findings(results)
    shows.get(results["kind"], _show_attacks)(results)
    if matrix := results.get("leaderboard") or results.get("matrix"):
        _show_matrix(matrix)
    console.print(f"Report: {folder / 'report.html'}")
    if results["kind"] == "audit":
        console.print(f"It and {folder / 'results.json'} name no record, and can be passed on.")
        if (private := folder / "private").is_dir():
            console.print(
                f"Keep secret: {private / 'report.html'} and {private / 'exposure.csv'}, which list the most exposed."
            )
        console.print(f"Next: {next_step(results)}")


def show_outcome(results: Fields, folder: Path) -> None:
    """A dry run and a repeated request write no results."""
    if "kind" in results:
        show_results(results, folder)
    elif "planned" in results:
        show_plan(results["planned"])
    else:
        more = "" if results["verdict"] == "exact" else ". --method retrain, into a new --out, would make it exact"
        console.print("Already removed: an earlier request covers all of this one. Nothing was written.")
        console.print(f"Its verdict was {results['verdict']}{more}.")


def show_purged(found: dict[str, list[str]], deleted: bool, advice: str = "Pass --delete for that.") -> None:
    ours, title = found["files"] + found["entries"], "Derived from removed records, or of unknown origin"
    console.print(f"{'Deleted' if deleted else title}: {len(ours):,}", *ours, sep="\n  ")
    if found["yours"]:
        console.print("Yours to delete, since Vestige never changes an input:", *found["yours"], sep="\n  ")
        console.print("Delete their copies too, such as backups and the checkpoints in d3rlpy_logs/.")
    if found["missing"]:
        console.print("Cannot be found. Bring it back, or purge with --confirm-gone:", *found["missing"], sep="\n  ")
    if runs := found.get("same_name"):
        console.print("Runs on other data that have someone of the same name. Check their private/:", *runs, sep="\n  ")
    for folder in found.get("superseded_by", ()):
        console.print(f"A later request has superseded this agent, and its people are not covered. Purge {folder} too.")
    for store in found.get("versioned", ()):
        console.print(f"{store} may keep old versions of what is deleted. Remove those with the bucket's own tools.")
    if ours and not deleted:
        console.print(f"Nothing was deleted. {advice}")


def show_ledger(found: Fields) -> None:
    from vestige_analysis.verdicts.deletion import CLEARED

    table = Table("request", "date", "method", "episodes", "verdict then", "verdict now", box=None)
    for row in found["requests"]:
        table.add_row(*(str(row[key]) for key in ("number", "date", "method", "episodes", "verdict", "standing")))
    console.print(table)
    state = "The ledger is intact." if found["whole"] else "The ledger is broken:"
    console.print(state, *found["problems"], sep="\n  ")
    if found["defence"]:
        console.print(
            f"The agent is protected with {found['defence']}.", *filter(None, [about_the_total(found["privacy"])])
        )
    if count := found["without_digest"]:
        console.print(f"{count:,} requests are older than the ledger's digests, so a change to those may not show.")
    if weak := [str(row["number"]) for row in found["requests"] if row["standing"] not in CLEARED]:
        console.print(
            f"Not shown to be met: request {', '.join(weak)}. Repeat one with --method retrain to settle all."
        )
    show_purged(found["owed"], False, "`vestige purge AGENT --delete` does that.")


def show_dataset(about: Fields) -> None:
    actions = "discrete" if about["discrete"] else f"of shape {tuple(about['action_shape'])}"
    lines = [
        "{format} dataset of {episodes:,} episodes and {steps:,} steps".format(**about),
        "{terminated:,} terminated, and {duplicates:,} repeat an earlier one".format(**about),
        *([f"owners: {about['owners']}"] if about["owners"] else []),
        *([f"groups: {about['groups']}"] if about["groups"] else []),
        f"task: {about['task'] or 'not named'}",
        f"observations of shape {tuple(about['observation_shape'])}, actions {actions}",
        "length: mean {mean:.1f}, from {min:,} to {max:,}".format(**about["length"]),
        "return: mean {mean:.5g}, from {min:.5g} to {max:.5g}".format(**about["return"]),
        f"sha256: {about['sha256']}",
    ]
    console.print("\n".join(lines + about["notes"]))


def _show_findings(results: Fields) -> None:
    from vestige_analysis.reports.findings import findings, headline

    console.print("", f"{headline(results)}.", sep="\n", style="bold")
    for line in findings(results):
        console.print(f"- {line}")


def _show_sweep(results: Fields) -> None:
    from vestige_analysis.verdicts.sweep import conclusion, label

    def row(name: str, setting: Fields) -> None:
        auc, returned, loss = (setting[key]["mean"] for key in ("auc", "return", "loss"))
        note = "stopped early" if not setting.get("complete", True) else "on the front" * setting.get("on_front", False)
        table.add_row(name, setting["strongest"], f"{auc:.2f}", f"{returned:.4g}", f"{loss:z.0%}", note)

    table, best = Table("setting", "strongest", "AUC", "return", "loss", "", box=None), results["best"]
    for setting in results["settings"]:
        row(label(setting["parameters"]), setting)
    if best and best["fresh"]:
        row("the best, on fresh seeds", best["fresh"] | {"on_front": False})
    console.print("", table, "", sep="\n")
    if failed := sum(bool(trial["error"]) for trial in results["trials"] + results["confirmations"]):
        console.print(f"Failed trials: {failed}. The report lists them.")
    if best:
        console.print(f"At most {best['tolerated_loss']:.0%} of the return may be lost.")
        console.print(conclusion(results), style="bold")


def _show_matrix(matrix: Fields) -> None:
    table = Table(matrix["of"].removesuffix("s"), "from", "return", "top AUC", "by", "verdict", box=None)
    for row in matrix["rows"]:
        auc, returned = row["cells"][row["strongest"]]["auc"], "" if row["return"] is None else f"{row['return']:.3g}"
        table.add_row(row["name"], row["run"], returned, f"{auc:.2f}", row["strongest"], row["verdict"])
    console.print("", table, "", sep="\n")


def _show_differences(results: Fields) -> None:
    for run, rows in groupby(results["differences"], itemgetter("run")):
        table = Table("measure", "difference", "95% interval", "paired", box=None)
        for row in rows:
            interval = "{:+.2f} to {:+.2f}".format(*row["interval"]) if row["interval"] else ""
            table.add_row(row["measure"], f"{row['difference']:+.2f}", interval, "yes" * row["paired"] or "no")
        console.print("", f"{run} less {results['baseline']}", table, "", sep="\n")


def _show_methods(results: Fields) -> None:
    table = Table("method", "verdict", "AUC", "95% interval", "return", "time", box=None)
    for name, method in results["methods"].items():
        auc, interval = f"{method['auc']:.2f}", "{:.2f} to {:.2f}".format(*method["auc_interval"])
        table.add_row(name, method["verdict"], auc, interval, f"{method['return']:.4g}", f"{method['time_share']:.0%}")
    console.print("", table, "", sep="\n")
    if results["failed_controls"]:
        console.print(f"The audit cleared a control, so trust no approximate method: {results['failed_controls'][0]}")
    if poisoning := results["poisoning"]:
        low, high = poisoning["harm_interval"]
        console.print(f"The poison cost {poisoning['harm']:.4g} of return ({low:.4g} to {high:.4g}).")


def _show_deletion(results: Fields) -> None:
    for row in results.get("requests", ()):
        console.print("Request {number}: {verdict}, in {folder}".format(**row))
    title = f"The weakest verdict, of request {results['request']['number']}" if "requests" in results else "Verdict"
    console.print(f"{title}: {results['verdict']}", style="bold")
    console.print(results["reason"], *filter(None, [results.get("statement")]), sep="\n")
    console.print(f"Agreement with the original: {results['utility']['agreement']:.0%}. That does not measure return.")
    if returns := results["utility"]["returns"]:
        console.print("Return: {unlearned[mean]:.4g}, and the original's {original[mean]:.4g}".format(**returns))
    _show_new_agent(results)


def _show_new_agent(results: Fields) -> None:
    _show_privacy(results.get("privacy"))
    if "defence" in results:
        console.print(
            f"It was trained with its defence, {results['defence']}. Test its gate with `vestige audit --max-auc`."
        )
    if "outputs" in results:
        wrote = "Wrote {agent} and {retained}.".format(**results["outputs"])
        console.print(wrote, "The next request takes their folder as its agent, and that log as its dataset.")
        if transformer := results["outputs"].get("preprocess"):
            console.print(f"Serve it behind {transformer}, and delete your old transformer, which holds who left.")


def _show_map_deletion(results: Fields) -> None:
    console.print(f"Verdict: {results['verdict']}", style="bold")
    console.print(results["reason"])
    console.print(
        "Return on the retained maps: {unlearned:.4g}, and the original's {original:.4g}".format(**results["returns"])
    )
    _show_new_agent(results)


def _show_protection(results: Fields) -> None:
    from vestige_analysis.verdicts.protection import top_auc

    def figure(cell: Results | None) -> str:
        spread = " ({:.3g} to {:.3g})".format(*cell["interval"]) if cell and cell["interval"] else ""
        return f"{cell['mean']:.3g}{spread}" if cell else ""

    gate, table = (
        results["gate"],
        Table("", *(protection.COSTS[name] for name in results["costs"]["measures"]), box=None),
    )
    console.print(f"\n{protection.headline(results)}.", style="bold")
    console.print(f"The gate {'passes' if gate['passed'] else 'fails'}. {gate['reason']}")
    console.print(*protection.worth(results), *filter(None, [gate["advice"]]), sep="\n")
    for title, cells in protection.cost_rows(results):
        table.add_row(title, *map(figure, cells))
    console.print("", table, *results["costs"]["notes"], "", sep="\n")
    before, after = (f"{top_auc(results[name]):.2f} ({results[name]['verdict']})" for name in ("before", "after"))
    console.print(f"The highest AUC was {before} before, and is {after} after.")
    _show_privacy(results["privacy"])
    for line in protection.checks(results):
        console.print(line)
    files = " and ".join(filter(None, map(results["outputs"].get, ("onnx", "agent", "weights"))))
    console.print(f"Wrote {files}.", *results["notes"])
    if copy := results["copy"]:
        returns = "{member_return:.4g} on the members and {non_member_return:.4g} elsewhere".format(**copy["utility"])
        console.print(f"The second is your own network, taught to copy the first. It returns {returns}.")


def _show_release(results: Fields) -> None:
    from vestige_analysis.reports import release_record

    console.print(release_record.headline(results), style="bold")
    for topic, sentence in release_record.summary(results):
        console.print(f"{topic}: {sentence}")
    if points := [*release_record.open_points(results)]:
        console.print("Still open:", *points, sep="\n  ")


def _show_attacks(results: Fields) -> None:
    table = Table(Column("attack", no_wrap=True), "needs", "AUC", "95% interval", "accuracy", box=None)
    if at_low_rate := results["attacks"][results["strongest"]].get("tpr_at_1_percent"):
        table.add_column("TPR at\n1% FPR")
    for name, attack in results["attacks"].items():
        interval = "{:.2f} to {:.2f}".format(*attack["auc_interval"])
        found = [f"{attack['tpr_at_1_percent']['tpr']:.0%}"] if at_low_rate else []
        table.add_row(name, attack["needs"], f"{attack['auc']:.2f}", interval, f"{attack['accuracy']:.0%}", *found)
    console.print("", table, "", sep="\n")
    if not at_low_rate:
        console.print(
            "The true-positive rate at 1% false positives is left out: it takes 299 non-members or held-out owners."
        )
    if episodes := results.get("by_episode"):
        best = episodes["attacks"][episodes["strongest"]]
        figure = "{:.2f} ({:.2f} to {:.2f})".format(best["auc"], *best["auc_interval"])
        noun = results.get("noun", "owner")
        console.print(f"These figures are by {noun}. By episode, {episodes['strongest']} has an AUC of {figure}.")
    if results["kind"] == "audit" and "references" in results:
        errors = "{member_error:.3g} on its members, and {non_member_error:.3g} on the others".format(
            **results["utility"]
        )
        console.print(f"Against the logged actions, the agent has an error of {errors}.")
    console.print(f"Verdict: {results['verdict']}", style="bold")
    console.print(results["reason"])
    if release := results["release"]:
        console.print("; ".join(f"{name.capitalize()}: {judged['verdict']}" for name, judged in release.items()))
    if planted := results.get("canaries"):
        auc = planted["attacks"][planted["strongest"]]["auc"]
        console.print(f"On the planted records alone: {planted['verdict']}; {planted['strongest']} has AUC {auc:.2f}")
        if bounds := planted.get("epsilon"):
            console.print(
                f"They show that the first target's training has an ε of at least {bounds['any_training'][0]:.2f}, "
                f"or {bounds['gaussian'][0]:.2f} if its privacy curve is Gaussian."
            )
    if made := results.get("reconstruction"):
        console.print(
            "A map reconstructed from a target has {targets[cells]:.0%} of its cells right, and one from an agent "
            "that never saw the maps {controls[cells]:.0%}: {verdict}".format(**made)
        )
    if results["kind"] == "audit" and results["subject"]["contents"]:
        console.print(f"The file itself holds training data: {'; '.join(results['subject']['contents'])}")
    if gate := results.get("gate"):
        kind = f" for its {gate['release']}" if "release" in gate else ""
        console.print(
            f"The gate {'passes' if gate['passed'] else 'fails'}{kind}. {about_the_gate(gate, results['reason'])}"
        )
    if "twin" in results:
        _show_defence(results)


def _show_defence(results: Fields) -> None:
    for name, arm in ("Defended", results), ("Undefended twin", results["twin"]):
        played = "{member_return:.2f} on members and {non_member_return:.2f} elsewhere"
        returns = ("{return:.4g}" if results["kind"] == "offline" else played).format(**arm["utility"])
        auc = arm["attacks"][arm["strongest"]]["auc"]
        console.print(f"{name}: return {returns}; {arm['strongest']} has AUC {auc:.2f}")
    if results["defense"]["stops_learning"]:
        console.print("The defence stops the agent from learning, so a failed attack shows nothing.")
    _show_privacy(results["privacy"])


def _show_privacy(privacy: Fields | None) -> None:
    if privacy and privacy["epsilon"]:
        console.print("ε = {epsilon:.3g} at δ = {delta:g}, for one {unit}. {caveat}".format(**privacy))
        if (total := privacy.get("total")) and total["agents"] > 1:
            console.print(about_the_total(total))
