"""The functions that remove data from a user's own agent, and those for the time after. See docs/forget.md."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vestige.api.context import DEFAULT_STORE, ColumnRoles, Place, callers_random_state, own_parameters, run_in, several
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields

if TYPE_CHECKING:
    from vestige.workflows.deletion.request import DeletionRequest

Episodes = str | Path | Sequence[int | str] | None
Outputs = Mapping[str, str | int] | Sequence[str]
NOT_GIVEN: tuple[Any, ...] = (None, False, (), [], {})
FOR_MAPS = ("members", "seeds", "wrappers", "step_limit")
FOR_LOGS = (
    "columns",
    "episodes",
    "requests",
    "settings",
    "checkpoints",
    "train_steps",
    "n_steps",
    "encoders",
    "expected_error",
    "held_out",
    "attacks",
)


@callers_random_state()
def forget(
    agent: Place,
    *,
    dataset: Place | None = None,
    out: Place,
    columns: ColumnRoles = None,
    episodes: Episodes = None,
    owners: Sequence[str] = (),
    requests: Place | None = None,
    members: Place | None = None,
    seeds: Episodes = None,
    wrappers: Sequence[str] = (),
    step_limit: int | None = None,
    exact: bool = False,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
    checkpoints: Sequence[Place] = (),
    verify: bool = True,
    expected_error: float | None = None,
    train_steps: int | None = None,
    frame_stack: int | None = None,
    n_steps: int | None = None,
    encoders: Sequence[str] = (),
    train: str | None = None,
    trust_pickle: bool = False,
    outputs: Outputs = (),
    held_out: Place | None = None,
    references: int | None = None,
    attacks: Sequence[str] = (),
    env: str | None = None,
    ledger: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Remove episodes or maps from an agent, and write the new agent and the deletion record into the new folder `out`.

    Args:
        agent: A .d3 file, or a sharded agent's folder.
        dataset: What it trained on. `columns` gives a table's columns their roles, as for `dataset_info`.
        episodes: Ids to remove, such as "3,17,40-45", or a file of them.
        owners: People to remove. A name matches in any letter case.
        exact: Take each name as it is typed, also where another differs from it only in letter case.
        requests: In their place, a file with an owner on each line. Each gets a record under `out`/records.
        env, members, seeds: In place of a dataset, for an agent that plays: its task, the list of the seeds that it
            trained on, and those of the maps to remove.
        method: Such as "retrain", "relearn", "sharded" or `module:object`. docs/forget.md says which is the default.
        frame_stack, n_steps: How the agent sampled its dataset, which a .d3 does not record.
        encoders: The `module:Class` of each encoder factory of your own, unless it is registered already.
        train: For an agent from outside d3rlpy, the `module:function` that trains its like.
        settings: The method's: the keys of a study's `unlearning` section, and `parameters` of your own parts.
        checkpoints: Earlier .d3 files of the agent, oldest first, for a method of your own that reads them.
        expected_error: The agent's action error on its log, if it follows that log too poorly to be recognised.
        verify: Whether to audit a result that is not exact. `attacks` names further attacks for that audit.

    The other arguments are the options of `vestige forget`, whose `--help` explains them.

    Returns:
        What results.json holds, with the `kind` "deletion" or "map-deletion". A repeated request writes nothing, and
        returns the `status` "already removed" and its own earlier `verdict`. A dry run returns only `planned`.

    Example:
        forget("agent.d3", dataset="log.csv", owners=["user-3"], out="first")["verdict"]
    """
    given = dict(locals())
    if not dataset:
        return _forget_maps(given)
    for name in [name for name in FOR_MAPS if given[name] not in NOT_GIVEN]:
        raise UserError(f"{name} is for removing maps, and does not go with --dataset")
    from vestige.runtime.settings import split_parameters, validated
    from vestige.workflows.deletion import forget
    from vestige.workflows.unlearning.config import Unlearning

    own = validated(
        Unlearning, {key.removeprefix("unlearning."): one for key, one in split_parameters(settings)[1].items()}
    )
    return dict(
        forget.forget(_request(given), method, own, verify, run_in(out, store, address, quiet, dry_run, device))
    )


@callers_random_state()
def update(
    agent: Place,
    *,
    dataset: Place,
    out: Place,
    columns: ColumnRoles = None,
    exact: bool = False,
    train_steps: int | None = None,
    encoders: Sequence[str] = (),
    train: str | None = None,
    trust_pickle: bool = False,
    outputs: Outputs = (),
    frame_stack: int | None = None,
    ledger: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Train on a log that has grown, with everyone left out whom a request has removed, into the new folder `out`.

    A sharded agent trains only the shards that gain episodes. The arguments are those of `forget`.

    Returns:
        What results.json holds, with the `kind` "deletion". Its `request` counts the episodes that were `added`, and
        those that `came_back` and were left out.

    Example:
        update("sharded", dataset="grown.csv", out="later")["request"]["added"]
    """
    given = dict(locals())
    from vestige.workflows.deletion import forget

    return dict(forget.update(_request(given, removes=False), run_in(out, store, address, quiet, dry_run, device)))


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
    frame_stack: int | None = None,
    n_steps: int | None = None,
    encoders: Sequence[str] = (),
    train: str | None = None,
    trust_pickle: bool = False,
    outputs: Outputs = (),
    held_out: Place | None = None,
    references: int | None = None,
    attacks: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    env: str | None = None,
    ledger: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    device: str = "auto",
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
    given = locals() | {"agent": original}
    from vestige.workflows.deletion import forget

    return dict(forget.verify(_request(given), Path(unlearned), run_in(out, store, address, quiet, dry_run, device)))


@callers_random_state()
def train_sharded(
    like: Place,
    *,
    dataset: Place,
    out: Place,
    columns: ColumnRoles = None,
    shards: int = 4,
    exact: bool = False,
    train_steps: int | None = None,
    frame_stack: int | None = None,
    n_steps: int | None = None,
    encoders: Sequence[str] = (),
    train: str | None = None,
    trust_pickle: bool = False,
    outputs: Outputs = (),
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    device: str = "auto",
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
    given = locals() | {"agent": like}
    from vestige.runtime.settings import validated
    from vestige.workflows.deletion import forget
    from vestige.workflows.unlearning.config import Unlearning

    count = validated(Unlearning, {"shards": shards}).shards
    return dict(
        forget.shard(_request(given, removes=False), count, run_in(out, store, address, quiet, dry_run, device))
    )


@callers_random_state()
def load_agent(path: Place, *, trust_pickle: bool = False) -> Any:
    """Open the .d3 file or the sharded agent's folder at `path`, without running code from it.

    Only shards that --trainer made may be pickles, and those take `trust_pickle`.

    Returns:
        An agent with d3rlpy's `predict`.

    Example:
        load_agent("sharded").predict(observations)
    """
    from vestige.agents.d3rlpy.saved import open_saved
    from vestige.agents.model import Hints
    from vestige.agents.outside_ensemble import OutsideEnsemble, open_outside
    from vestige.agents.saved import locate

    if "log" not in (ensemble := locate(path)[2]):
        return open_saved(path).acting
    members = open_outside(path, trust_pickle).members
    return OutsideEnsemble([*members.values()], ensemble["log"], Hints(**ensemble["hints"]))


@callers_random_state()
def export(agent: Place, *, out: Place, encoders: Sequence[str] = (), trust_pickle: bool = False) -> Fields:
    """Write the policy of a d3rlpy agent, a sharded one, or a PPO agent of a Vestige store as the ONNX file `out`.

    Returns:
        The `inputs` with the shape of one row of each, and the names of the `outputs`.

    Example:
        export("sharded", out="policy.onnx")["inputs"]
    """
    from vestige.agents.d3rlpy.encoders import register
    from vestige.workflows import export

    register(several(encoders))
    return export.export(Path(agent).expanduser(), Path(out).expanduser(), trust_pickle)


def check_ledger(path: Place, *, stores: Sequence[Place] = ()) -> Fields:
    """Check the chain of requests in the ledger at `path`, or beside the agent there, and list what is still owed.

    Returns:
        Whether the chain is `whole`, its `problems`, its `requests`, and as `owed` what `purge` lists.

    Example:
        check_ledger("second")["whole"]
    """
    from vestige.workflows.deletion import check

    return check.check(Path(path), several(stores))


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


def _request(given: Fields, removes: bool = True) -> "DeletionRequest":
    """From a public function's own arguments."""
    from vestige.agents.formats.network import parse_outputs
    from vestige.records.logs.columns import parse_mapping
    from vestige.runtime.settings import validated
    from vestige.workflows.deletion.options import Options
    from vestige.workflows.deletion.request import open_request

    options = {name: given[name] for name in Options.model_fields if given.get(name) is not None}
    options |= {name: several(given.get(name)) for name in ("episodes", "owners", "attacks", "encoders", "checkpoints")}
    options["parameters"] = own_parameters(given, [*options["attacks"], given.get("method")], "method" not in given)
    options |= {name: str(options[name]) for name in ("dataset", "held_out") if name in options}
    outputs = given["outputs"] if isinstance(given["outputs"], Mapping) else several(given["outputs"])
    options |= {"columns": parse_mapping(given["columns"]), "outputs": parse_outputs(outputs)}
    if removes and not any(map(options.get, ("episodes", "owners", "requests"))):
        raise UserError("name what to remove, with --episodes or --owner")
    return open_request(validated(Options, options))


def _forget_maps(given: Fields) -> Fields:
    from vestige.api.audits import audit, audit_options
    from vestige.runtime.settings import validated
    from vestige.workflows.maps import request, run

    if not (given["env"] and given["members"]):
        raise UserError("name the log that it trained on with --dataset, or its maps with --env and --members")
    for name in [name for name in FOR_LOGS if given[name] not in NOT_GIVEN]:
        raise UserError(f"{name} is for removing episodes of a log, and goes with --dataset")
    own = {name: given[name] for name in request.Options.model_fields}
    options = validated(request.Options, own | {name: several(given[name]) for name in ("seeds", "owners")})
    usual = {name: one.default for name, one in inspect.signature(audit).parameters.items()}
    asked = request.open_request(options, audit_options(usual | given | {"train": None, "shadows": 0}))
    return dict(
        run.forget(asked, run_in(*(given[name] for name in ("out", "store", "address", "quiet", "dry_run", "device"))))
    )
