"""The functions that take a user's own agent. docs/audit.md and docs/forget.md explain them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vestige.api.context import DEFAULT_STORE, ColumnRoles, Place, callers_random_state, run_in, several
from vestige_analysis.results import Fields

if TYPE_CHECKING:
    from vestige.agents.d3rlpy.ensemble import Ensemble
    from vestige.workflows.deletion.request import DeletionRequest

Episodes = str | Path | Sequence[int | str] | None


@callers_random_state()
def audit(
    agent: Place,
    *,
    env: str | None = None,
    members: Place | None = None,
    out: Place,
    dataset: Place | None = None,
    held_out: Place | None = None,
    columns: ColumnRoles = None,
    non_members: Place | None = None,
    wrappers: Sequence[str] = (),
    step_limit: int | None = None,
    vecnormalize: Place | None = None,
    trust_pickle: bool = False,
    outputs: Mapping[str, str | int] | Sequence[str] = (),
    frame_stack: int | None = None,
    gamma: float | None = None,
    rescale_actions: bool | None = None,
    expected_return: float | None = None,
    expected_error: float | None = None,
    max_auc: float | None = None,
    train: str | None = None,
    train_steps: int | None = None,
    shadows: int = 8,
    rollouts: int | None = None,
    export_policy: Place | None = None,
    attacks: Sequence[str] = (),
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Find out whether an agent that was trained elsewhere reveals its training records, and write the folder `out`.

    Args:
        agent: A file or folder in any format of docs/agents.md, or `module:object`.
        env: A Gymnasium id or `module:Class`, or `module:factory` if the records are files. Or else:
        dataset: The log that it trained on. `held_out` is another like it that it never saw.
        members: A list of what it trained on: the seeds or files of `env`, or the episodes or owners of `dataset`.
        non_members: A list of other seeds or files. Without it, seeds are drawn.
        columns: A table's columns by role, as for `dataset_info`.
        outputs: A network's outputs by role, such as `{"logits": "output_0"}`.
        train: A `module:function` that trains the `shadows` from which the strongest attacks learn.
        attacks: Further attacks, each a name or `module:object`.
        max_auc: The leak that the `gate` in the result must exclude.

    The other arguments are the options of `vestige audit`, whose `--help` explains them.

    Returns:
        What results.json holds, with the `kind` "audit". A dry run returns only `planned`, a list of `PlannedAgent`.

    Example:
        audit("agent.onnx", dataset="train.csv", held_out="other.csv", out="runs/audit")["verdict"]
    """
    from vestige.agents.formats.network import parse_outputs
    from vestige.records.logs.columns import parse_mapping
    from vestige.runtime.settings import validated
    from vestige.workflows.audit import run
    from vestige.workflows.audit.options import Options

    options: Fields = {"agent": str(agent), "vecnormalize": vecnormalize, "trust_pickle": trust_pickle, "seed": seed}
    options |= {"outputs": parse_outputs(outputs if isinstance(outputs, Mapping) else several(outputs)), "gamma": gamma}
    options |= {"frame_stack": frame_stack, "rescale_actions": rescale_actions, "export_policy": export_policy}
    options |= {"env": env, "wrappers": several(wrappers), "step_limit": step_limit, "rollouts": rollouts}
    options |= {"dataset": dataset and str(dataset), "held_out": held_out and str(held_out), "members": members}
    options |= {"columns": parse_mapping(columns), "non_members": non_members, "attacks": several(attacks)}
    options |= {"train": train, "train_steps": train_steps, "shadows": shadows, "expected_error": expected_error}
    checked = validated(Options, options | {"expected_return": expected_return, "max_auc": max_auc})
    return dict(run.audit(checked, run_in(out, store, address, quiet, dry_run)))


@callers_random_state()
def forget(
    agent: Place,
    *,
    dataset: Place,
    out: Place,
    columns: ColumnRoles = None,
    episodes: Episodes = None,
    owners: Sequence[str] = (),
    exact: bool = False,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
    verify: bool = True,
    train_steps: int | None = None,
    held_out: Place | None = None,
    references: int | None = None,
    attacks: Sequence[str] = (),
    env: str | None = None,
    ledger: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Remove episodes from a d3rlpy agent, and write the new agent and the deletion record into the new folder `out`.

    Args:
        agent: A .d3 file, or a sharded agent's folder.
        dataset: What it trained on. `columns` gives a table's columns their roles, as for `dataset_info`.
        episodes: Ids to remove, such as "3,17,40-45", or a file of them.
        owners: People to remove. A name matches in any letter case, and commas part names, unless `exact` is set.
        method: "retrain" by default, or such as "shrink-perturb", "sharded" or `module:object`.
        settings: The method's: the keys of a study's `unlearning` section.
        verify: Whether to audit a result that is not exact. `attacks` names further attacks for that audit.

    The other arguments are the options of `vestige forget`, whose `--help` explains them.

    Returns:
        What results.json holds, with the `kind` "deletion". A repeated request writes nothing, and returns the
        `status` "already removed" and its own earlier `verdict`. A dry run returns only `planned`.

    Example:
        forget("agent.d3", dataset="log.csv", owners=["user-3"], out="first")["verdict"]
    """
    from vestige.runtime.settings import validated
    from vestige.workflows.deletion import forget
    from vestige.workflows.unlearning.config import Unlearning

    own = validated(Unlearning, {key.removeprefix("unlearning."): value for key, value in (settings or {}).items()})
    options = {"train_steps": train_steps, "references": references, "env": env, "ledger": ledger, "seed": seed}
    lists = {"episodes": episodes, "owners": owners, "attacks": attacks}
    request = _request(agent, dataset, held_out, lists, exact=exact, columns=columns, **options)
    return dict(forget.forget(request, method, own, verify, run_in(out, store, address, quiet, dry_run)))


@callers_random_state()
def verify(
    unlearned: Place,
    *,
    original: Place,
    dataset: Place,
    out: Place,
    columns: ColumnRoles = None,
    episodes: Episodes = None,
    owners: Sequence[str] = (),
    exact: bool = False,
    train_steps: int | None = None,
    held_out: Place | None = None,
    references: int | None = None,
    attacks: Sequence[str] = (),
    env: str | None = None,
    ledger: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Give the verdict on the agent `unlearned`, whoever made it from `original`, and write the folder `out`.

    The other arguments are those of `forget`. `dataset` and `ledger` are the original's.

    Returns:
        What results.json holds, with the `kind` "deletion".

    Example:
        verify("new.d3", original="agent.d3", dataset="log.csv", owners=["user-3"], out="runs/verify")["verdict"]
    """
    from vestige.agents.d3rlpy.saved import open_saved
    from vestige.workflows.deletion import forget

    options = {"train_steps": train_steps, "references": references, "env": env, "ledger": ledger, "seed": seed}
    lists = {"episodes": episodes, "owners": owners, "attacks": attacks}
    request = _request(original, dataset, held_out, lists, exact=exact, columns=columns, **options)
    return dict(forget.verify(request, open_saved(unlearned), run_in(out, store, address, quiet, dry_run)))


@callers_random_state()
def train_sharded(
    like: Place,
    *,
    dataset: Place,
    out: Place,
    columns: ColumnRoles = None,
    shards: int = 4,
    train_steps: int | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Train a SISA ensemble, from which episodes can be removed exactly and cheaply, into the new folder `out`.

    Args:
        like: A .d3 file, of which only the settings are used.
        dataset: What to train on. Each of the `shards` holds whole owners.
        train_steps: The updates that the shards share. By default they are as many as `like` had.

    Returns:
        The number of `shards`, the `steps` of each, and how many `agents` were trained or came from the store.

    Example:
        train_sharded("agent.d3", dataset="log.csv", shards=4, out="sharded")
    """
    from vestige.agents.d3rlpy.saved import open_saved
    from vestige.records.logs import open_dataset
    from vestige.records.logs.columns import parse_mapping
    from vestige.runtime.settings import Study, validated
    from vestige.workflows.deletion import forget
    from vestige.workflows.deletion.request import check_columns
    from vestige.workflows.unlearning.config import Unlearning

    own, seed = validated(Unlearning, {"shards": shards, "steps": train_steps}), validated(Study, {"seed": seed}).seed
    template, data = open_saved(like), open_dataset(dataset, mapping=(mapping := parse_mapping(columns)))
    template.check_fit(data, dataset)
    check_columns(template, data, mapping)
    return dict(forget.shard(template, data, own.shards, own.steps, seed, run_in(out, store, address, quiet, dry_run)))


@callers_random_state()
def load_agent(path: Place) -> "Ensemble":
    """Open the .d3 file or the sharded agent's folder at `path`, without running code from it.

    Returns:
        An agent with d3rlpy's `predict`.

    Example:
        load_agent("sharded").predict(observations)
    """
    from vestige.agents.d3rlpy.saved import open_saved

    return open_saved(path).acting


def purge(agent: Place, *, stores: Sequence[Place] = (), ledger: Place | None = None, delete: bool = False) -> Fields:
    """List what still derives from the episodes that were removed on the way to `agent`.

    Args:
        stores: Stores to search beside those that the ledger names.
        ledger: The agent's ledger, if it is not beside the agent.
        delete: Delete the `files` and `entries`.

    Returns:
        Earlier outputs as `files`, store `entries`, and as `yours` the inputs, which are never deleted. If a store
        may keep old versions of what is deleted, `versioned` names it.

    Example:
        purge("second/agent.d3", delete=True)["yours"]
    """
    from vestige.workflows.deletion import purge
    from vestige.workflows.deletion.ledger import place_beside, read_ledger

    return purge.purge(read_ledger(Path(ledger) if ledger else place_beside(Path(agent))), several(stores), delete)


def _request(agent: Place, dataset: Place, held_out: Place | None, lists: Fields, **options: Any) -> "DeletionRequest":
    from vestige.records.logs.columns import parse_mapping
    from vestige.runtime.settings import validated
    from vestige.workflows.deletion.request import Options, open_request

    options |= {"agent": agent, "dataset": str(dataset), "held_out": held_out and str(held_out)}
    options["columns"] = parse_mapping(options["columns"])
    return open_request(validated(Options, options | {name: several(one) for name, one in lists.items()}))
