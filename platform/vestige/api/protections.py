"""The function that protects a user's own agent. docs/protect.md explains it."""

from collections.abc import Mapping, Sequence
from typing import Any

from vestige.api.audits import audit_options
from vestige.api.context import DEFAULT_STORE, ColumnRoles, Place, callers_random_state, run_in
from vestige_analysis.results import Fields


@callers_random_state()
def protect(
    agent: Place,
    *,
    out: Place,
    env: str | None = None,
    members: Place | None = None,
    dataset: Place | None = None,
    held_out: Place | None = None,
    method: str | None = None,
    epsilon: float | None = None,
    max_auc: float = 0.6,
    settings: Mapping[str, Any] | None = None,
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
    train: str | None = None,
    train_steps: int | None = None,
    shadows: int = 8,
    rollouts: int | None = None,
    attacks: Sequence[str] = (),
    seed: int | None = None,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    quiet: bool = False,
) -> Fields:
    """Train a new agent on the same records with a defence, audit both, and write the new folder `out`.

    Args:
        agent, env, members, dataset, held_out: As for `audit`. Beside a `dataset`, `env` measures the return.
        method: Such as "remix", "dp-sgd", "cross-fit" or your own. docs/protect.md says which is the default.
        epsilon: The guarantee that "dp-sgd" gives each owner or map.
        max_auc: The leak that the `gate` in the result must exclude.
        settings: Keys under a study's `defense` and, without a `dataset`, its `recipe`.
        seed: Of all that is drawn at random, but the noise of "dp-sgd". Without it, the new agent gets a secret one.

    The other arguments are those of `audit`.

    Returns:
        What results.json holds, with the `kind` "protection". A dry run returns only `planned`.

    Example:
        protect("agent.d3", dataset="train.csv", held_out="other.csv", out="protected")["gate"]["passed"]
    """
    given = dict(locals())
    from vestige.runtime.settings import split_parameters, validated
    from vestige.workflows.protection import run

    options = audit_options(
        given | {"export_policy": None, "seed": seed or 0} | ({"env": None, "step_limit": None} if dataset else {})
    )
    where = run_in(out, store, address, quiet, dry_run, device)
    own = {key: given[key] for key in ("method", "epsilon", "env", "step_limit")}
    own |= {"settings": split_parameters(settings)[1], "seed": where.secret_seed() if seed is None else seed}
    return dict(run.protect(options, validated(run.Request, own), where))
