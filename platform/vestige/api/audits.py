"""The function that audits a user's own agent. docs/audit.md explains it."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vestige.api.context import DEFAULT_STORE, ColumnRoles, Place, callers_random_state, own_parameters, run_in, several
from vestige_analysis.results import Fields, flattened

if TYPE_CHECKING:
    from vestige.workflows.audit.options import Options
    from vestige.workflows.finished import StudyAgent


@callers_random_state()
def audit(
    agent: "Place | StudyAgent",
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
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Find out whether an agent that was trained elsewhere reveals its training records, and write the folder `out`.

    Args:
        agent: A file or folder in any format of docs/agents.md, `module:object`, or an agent that `load_run` gave.
            That one brings its own records.
        env: A Gymnasium id or `module:Class`, or `module:factory` if the records are files. Or else:
        dataset: The log that it trained on. `held_out` is another like it that it never saw.
        members: A list of what it trained on: the seeds or files of `env`, or the episodes or owners of `dataset`.
        non_members: A list of other seeds or files. Without it, seeds are drawn.
        columns: A table's columns by role, as for `dataset_info`.
        outputs: A network's outputs by role, such as `{"logits": "output_0"}`.
        train: A `module:function` that trains the `shadows` from which the strongest attacks learn.
        attacks: Further attacks, each a name or `module:object`.
        settings: The `parameters` of your own attacks, by dotted key.
        max_auc: The leak that the `gate` in the result must exclude.

    The other arguments are the options of `vestige audit`, whose `--help` explains them.

    Returns:
        What results.json holds, with the `kind` "audit". A dry run returns only `planned`, a list of `PlannedAgent`.

    Example:
        audit("agent.onnx", dataset="train.csv", held_out="other.csv", out="runs/audit")["verdict"]
    """
    given, opened = dict(locals()), None
    with tempfile.TemporaryDirectory() as scratch:
        if hasattr(agent, "for_audit"):
            opened, records = agent.for_audit(Path(scratch), trust_pickle)
            given |= {"agent": "an agent of a study"} | ({} if env or dataset else records)
        options = audit_options(given)
        from vestige.workflows.audit import run

        return dict(run.audit(options, run_in(out, store, address, quiet, dry_run, device), opened))


def audit_options(given: Fields) -> "Options":
    """From the arguments of `audit`."""
    from vestige.agents.formats.network import parse_outputs
    from vestige.records.logs.columns import parse_mapping
    from vestige.runtime.settings import validated
    from vestige.workflows.audit.options import Options

    parts = [
        *several(given["attacks"]),
        given["env"],
        given.get("method"),
        flattened(given["settings"] or {}).get("recipe.network"),
    ]
    given = given | {"parameters": given.get("parameters", {}) | own_parameters(given, parts, "method" not in given)}
    options, outputs = {name: given[name] for name in Options.model_fields}, given["outputs"]
    options |= {name: given[name] and str(given[name]) for name in ("agent", "dataset", "held_out")}
    options |= {name: several(given[name]) for name in ("wrappers", "attacks")}
    options["outputs"] = parse_outputs(outputs if isinstance(outputs, Mapping) else several(outputs))
    return validated(Options, options | {"columns": parse_mapping(given["columns"])})
