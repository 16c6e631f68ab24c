"""The functions behind the commands that take a user's own agent. docs/audit.md and docs/forget.md explain them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from vestige.commands import DEFAULT_STORE, Results, console_for, write_results
from vestige.planned import PlannedAgent

if TYPE_CHECKING:
    from vestige.forgetting.study import Means
    from vestige.offline.shards import Ensemble
    from vestige.scheduler import Scheduler

Place = str | Path
Episodes = str | Path | Sequence[int | str] | None


def audit(
    agent: Place,
    *,
    env: str,
    members: Place,
    out: Place,
    non_members: Place | None = None,
    wrappers: Sequence[str] = (),
    step_limit: int | None = None,
    vecnormalize: Place | None = None,
    trust_pickle: bool = False,
    expected_return: float | None = None,
    max_auc: float | None = None,
    train: str | None = None,
    shadows: int = 8,
    rollouts: int | None = None,
    export_policy: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Results:
    """Audit an agent that was trained elsewhere, write the folder `out`, and return what results.json holds.

    A dry run returns only `planned`, a list of `PlannedAgent`.
    """
    given = dict(locals(), agent=str(agent), wrappers=_several(wrappers))
    from vestige.release.plan import Order, make_plan
    from vestige.release.study import run_audit
    from vestige.settings import validated
    from vestige.store import Store
    from vestige_analysis import run_folder

    console, plan = console_for(quiet), make_plan(validated(Order, {key: given[key] for key in Order.model_fields}))
    console.print(plan.summary())
    if dry_run:
        stored = Store(store).get
        return {
            "planned": [
                PlannedAgent(job.label, int(job.member.sum()), 0, bool(stored(job.key))) for job in plan.shadows
            ]
        }
    run_folder.prepare(Path(out))
    with _scheduler(store, address, console) if plan.shadows else nullcontext() as scheduler:
        public, private = run_audit(plan, scheduler)
    write_results(out, public, private, console)
    return public


def forget(
    agent: Place,
    *,
    dataset: Place,
    out: Place,
    episodes: Episodes = None,
    owners: Sequence[str] = (),
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
    verify: bool = True,
    train_steps: int | None = None,
    held_out: Place | None = None,
    references: int | None = None,
    env: str | None = None,
    ledger: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Results:
    """Remove episodes from a d3rlpy agent, write the new folder `out`, and return what results.json holds.

    `settings` are the method's: the keys of a study's `unlearning` section. A repeated request writes nothing, and
    returns the `status` "already removed" and the earlier `verdict`. A dry run returns only `planned`.
    """
    given = dict(locals())
    from vestige.forgetting import study
    from vestige.offline.config import Unlearning
    from vestige.settings import validated

    own = validated(Unlearning, {key.removeprefix("unlearning."): value for key, value in (settings or {}).items()})
    return study.forget(_case(given), method, own, verify, _means(out, store, address, dry_run, quiet))


def verify(
    unlearned: Place,
    *,
    original: Place,
    dataset: Place,
    out: Place,
    episodes: Episodes = None,
    owners: Sequence[str] = (),
    train_steps: int | None = None,
    held_out: Place | None = None,
    references: int | None = None,
    env: str | None = None,
    ledger: Place | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Results:
    """Give the verdict on an agent that anyone unlearned. `dataset` and `ledger` are the original's."""
    given = dict(locals(), agent=original)
    from vestige.forgetting import study
    from vestige.forgetting.holding import open_holding

    return study.verify(_case(given), open_holding(unlearned), _means(out, store, address, dry_run, quiet))


def train_sharded(
    like: Place,
    *,
    dataset: Place,
    out: Place,
    shards: int = 4,
    train_steps: int | None = None,
    seed: int = 0,
    store: Place = DEFAULT_STORE,
    address: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Results:
    """Train an ensemble on disjoint shards into the new folder `out`. Of `like`, only the settings are used."""
    from vestige.forgetting import study
    from vestige.forgetting.holding import open_holding
    from vestige.offline.config import Unlearning
    from vestige.offline.datasets import open_dataset
    from vestige.settings import Study, validated

    own, seed = validated(Unlearning, {"shards": shards, "steps": train_steps}), validated(Study, {"seed": seed}).seed
    template, data = open_holding(like), open_dataset(dataset)
    template.check_fit(data, dataset)
    return study.shard(template, data, own.shards, own.steps, seed, _means(out, store, address, dry_run, quiet))


def load_agent(path: Place) -> "Ensemble":
    """A sharded agent's folder, or a .d3, without running code from it. The result has d3rlpy's `predict`."""
    from vestige.forgetting.holding import open_holding

    return open_holding(path).acting


def purge(
    agent: Place, *, stores: Sequence[Place] = (), ledger: Place | None = None, delete: bool = False
) -> dict[str, list[str]]:
    """What still derives from the episodes that were removed on the way to `agent`.

    With `delete`, the `files` and store `entries` are deleted. What is listed as `yours` never is.
    """
    from vestige.forgetting import purge
    from vestige.forgetting.ledger import place_beside, read_ledger

    return purge.purge(read_ledger(Path(ledger) if ledger else place_beside(Path(agent))), _several(stores), delete)


def _several(names: Sequence[Any] | None) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | Path) else () if names is None else names)]


def _case(given: dict[str, Any]) -> Any:
    from vestige.forgetting.case import Order, open_case
    from vestige.settings import validated

    texts = {key: str(given[key]) for key in ("dataset", "held_out") if given[key] is not None}
    arguments = (
        {key: given[key] for key in Order.model_fields}
        | texts
        | {key: _several(given[key]) for key in ("owners", "episodes")}
    )
    return open_case(validated(Order, arguments))


def _means(out: Place, store: Place, address: str | None, dry_run: bool, quiet: bool) -> "Means":
    from vestige.forgetting.study import Means
    from vestige.store import Store

    console = console_for(quiet)
    return Means(Path(out), Store(store), partial(_scheduler, store, address, console), console, dry_run)


@contextmanager
def _scheduler(store: Place, address: str | None, console: Console) -> Iterator["Scheduler"]:
    from vestige.pool import Pool
    from vestige.scheduler import Scheduler
    from vestige.settings import Study
    from vestige.store import Store

    (entries := Store(store)).prepare()
    with Pool(entries, address, None, 0, Study().checkpoint_seconds) as pool:
        yield Scheduler(pool, console)
