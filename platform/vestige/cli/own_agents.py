"""The commands that take a user's own agent. Each hands its parsed options to the public function of the same name."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vestige.api import own_agents
from vestige.api.context import DEFAULT_STORE
from vestige.cli.options import Address, Assignments, DryRun, Store
from vestige.cli.terminal import console, show_plan, show_results

GATE_FAILED = 3
app = typer.Typer(rich_markup_mode=None)


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


Out = Annotated[Path, _option("DIR", "Where the results go.")]
Seed = Annotated[int, _option("N", "Decides all that is drawn at random.")]
Dataset = Annotated[str, _option("PATH", "What the agent trained on: D4RL, Minari, d3rlpy, CSV or Parquet.")]
Episodes = Annotated[list[str] | None, _option("LIST|FILE", "Episodes to remove, such as 3,17,40-45. Repeatable.")]
Owners = Annotated[list[str] | None, _option("ID", "Remove all of this owner's episodes. Repeatable.", "--owner")]
Exact = Annotated[bool, typer.Option("--exact", help="Take each --owner as one name, as typed.")]
Attacks = Annotated[list[str] | None, _option("NAME", "A further attack, or module:object. Repeatable.", "--attack")]
TrainSteps = Annotated[int | None, _option("N", "Updates in its training.  [default: from its optimiser]")]
HeldOut = Annotated[str | None, _option("PATH", "Like episodes that no agent trained on, in place of references.")]
References = Annotated[int | None, _option("N", "References for the audit.  [default: 5 to 20, by their cost]")]
Env = Annotated[str | None, _option("ID", "A Gymnasium id, to measure the return too.")]
Ledger = Annotated[Path | None, _option("FILE", "The agent's ledger.  [default: private/ledger.json beside it]")]


def _show(results: dict[str, Any], out: Path) -> None:
    if "planned" in results:
        show_plan(results["planned"])
    elif "status" in results:
        console.print("Already removed: an earlier request covers all of this one. Nothing was written.")
        more = ". --method retrain, into a new --out, would make it exact" * (results["verdict"] != "exact")
        console.print(f"Its verdict was {results['verdict']}{more}.")
    else:
        show_results(results, out)


@app.command()
def audit(
    context: typer.Context,
    agent: Annotated[
        str,
        typer.Argument(
            metavar="AGENT",
            help="A Stable-Baselines3 zip, an RLlib checkpoint, a status.pt, a stored agent, or module:function.",
        ),
    ],
    env: Annotated[str, _option("ID|module:factory", "A Gymnasium id, or a function from a file to an environment.")],
    members: Annotated[Path, _option("FILE", "A list of the seeds or files that it trained on.")],
    out: Out = Path("runs/audit"),
    non_members: Annotated[Path | None, _option("FILE", "Others like them.  [default: fresh seeds]")] = None,
    wrappers: Annotated[list[str] | None, _option("module:Class", "Innermost first. Repeatable.", "--wrapper")] = None,
    step_limit: Annotated[int | None, _option("N", "Steps in an episode.  [default: the task's]")] = None,
    vecnormalize: Annotated[Path | None, _option("FILE", "The zip's VecNormalize file.")] = None,
    trust_pickle: Annotated[bool, typer.Option("--trust-pickle", help="Load a format that can run code.")] = False,
    expected_return: Annotated[float | None, _option("R", "Stop if it returns clearly less on its members.")] = None,
    max_auc: Annotated[
        float | None, _option("X", "Exit with 3 unless every attack's AUC is shown to be under X.")
    ] = None,
    train: Annotated[str | None, _option("module:function", "Trains an agent on given members, for shadows.")] = None,
    shadows: Annotated[int, _option("N", "How many, with --train.")] = 8,
    rollouts: Annotated[int | None, _option("N", "Episodes on each record.  [default: 3, or 10 if simulated]")] = None,
    export_policy: Annotated[Path | None, _option("PATH", "Write the policy alone there.")] = None,
    attacks: Attacks = None,
    seed: Seed = 0,
    store: Store = DEFAULT_STORE,
    address: Address = None,
    dry_run: DryRun = False,
) -> None:
    """Find out whether your agent reveals the maps that it trained on."""
    results = own_agents.audit(**context.params)
    _show(results, out)
    if (gate := results.get("gate")) and not gate["passed"]:
        raise typer.Exit(GATE_FAILED)


@app.command()
def forget(
    context: typer.Context,
    agent: Annotated[Path, typer.Argument(metavar="AGENT.d3", help="A d3rlpy agent, or a sharded agent's folder.")],
    dataset: Dataset,
    out: Annotated[Path, _option("DIR", "A new folder for the agent, the retained dataset and the record.")],
    episodes: Episodes = None,
    owners: Owners = None,
    exact: Exact = False,
    method: Annotated[
        str | None, _option("NAME", "Such as shrink-perturb, sharded or module:object.  [default: retrain]")
    ] = None,
    settings: Assignments = None,
    verify: Annotated[bool, typer.Option(help="Audit the result.")] = True,
    train_steps: TrainSteps = None,
    held_out: HeldOut = None,
    references: References = None,
    attacks: Attacks = None,
    env: Env = None,
    ledger: Ledger = None,
    seed: Seed = 0,
    store: Store = DEFAULT_STORE,
    address: Address = None,
    dry_run: DryRun = False,
) -> None:
    """Remove episodes from your offline agent, and write the deletion record."""
    from vestige.runtime.settings import parse_overrides

    context.params["settings"] = parse_overrides(settings or [])
    _show(own_agents.forget(**context.params), out)


@app.command()
def verify(
    context: typer.Context,
    unlearned: Annotated[Path, typer.Argument(metavar="UNLEARNED.d3")],
    original: Annotated[Path, _option("AGENT.d3", "The agent before.")],
    dataset: Dataset,
    out: Out = Path("runs/verify"),
    episodes: Episodes = None,
    owners: Owners = None,
    exact: Exact = False,
    train_steps: TrainSteps = None,
    held_out: HeldOut = None,
    references: References = None,
    attacks: Attacks = None,
    env: Env = None,
    ledger: Ledger = None,
    seed: Seed = 0,
    store: Store = DEFAULT_STORE,
    address: Address = None,
    dry_run: DryRun = False,
) -> None:
    """Give the verdict on a deletion, whoever made it."""
    _show(own_agents.verify(**context.params), out)


@app.command()
def shard(
    context: typer.Context,
    like: Annotated[Path, typer.Argument(metavar="AGENT.d3", help="Only its settings are used. It may be untrained.")],
    dataset: Annotated[str, _option("PATH", "What to train on.")],
    out: Annotated[Path, _option("DIR", "A new folder for the ensemble.")],
    shards: Annotated[int, _option("N", "They share the training's updates.")] = 4,
    train_steps: TrainSteps = None,
    seed: Seed = 0,
    store: Store = DEFAULT_STORE,
    address: Address = None,
    dry_run: DryRun = False,
) -> None:
    """Train a sharded agent (SISA), from which episodes can be removed exactly and cheaply."""
    results = own_agents.train_sharded(**context.params)
    if dry_run:
        _show(results, out)
    else:
        console.print(f"The agent is the folder {out}")


@app.command()
def purge(
    agent: Annotated[
        Path, typer.Argument(metavar="AGENT", help="The latest agent that `forget` wrote, or its folder.")
    ],
    stores: Annotated[list[str] | None, _option("DIR|URI", "A store beside those in the ledger.", "--store")] = None,
    ledger: Ledger = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed, except your own files.")] = False,
) -> None:
    """List the earlier outputs and store entries that derive from removed episodes."""
    found = own_agents.purge(agent, stores=stores or (), ledger=ledger, delete=delete)
    ours = found["files"] + found["entries"]
    console.print(
        f"{'Deleted' if delete else 'Derived from removed episodes, or of unknown origin'}: {len(ours):,}",
        *ours,
        sep="\n  ",
    )
    if found["yours"]:
        console.print("Yours to delete, since Vestige never changes an input:", *found["yours"], sep="\n  ")
    for store in found.get("versioned", ()):
        console.print(f"{store} may keep old versions of what is deleted. Remove those with the bucket's own tools.")
    if ours and not delete:
        console.print("Nothing was deleted. Pass --delete for that.")
