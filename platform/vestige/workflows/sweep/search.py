"""Tune's searchers and schedulers. Their metric is `objective`, which is to be low, and their time is repetitions."""

from importlib.util import find_spec
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule, TrialScheduler
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter, Searcher

from vestige.runtime import plugins
from vestige.workflows.sweep.space import Space
from vestige_analysis.errors import UserError

OBJECTIVE = {"metric": "objective", "mode": "min"}
AT_RANDOM = 0.25  # the share of the samples that Optuna draws before it starts to model them


def searcher_for(space: Space, concurrent: int) -> Any:
    if not (name := space.settings.searcher):
        return BasicVariantGenerator(max_concurrent=concurrent)
    # In whole batches, so that what it proposes does not depend on which study happens to end first.
    return ConcurrencyLimiter(_optuna(space) if name == "optuna" else _other(name), concurrent, batch=True)


def scheduler_for(space: Space) -> Any:
    if (name := space.settings.scheduler) == "asha":
        return ASHAScheduler(max_t=len(space.seeds), grace_period=1, reduction_factor=2, **OBJECTIVE)
    if name == "median":
        return MedianStoppingRule("training_iteration", grace_period=1, **OBJECTIVE)
    return name and _own(name, TrialScheduler, "sweep.scheduler", "asha, median")


def _optuna(space: Space) -> Searcher:
    """It looks for the whole front of AUC against return, and not for one best setting."""
    if not find_spec("optuna"):
        raise UserError("sweep.searcher=optuna needs its library: pip install optuna")
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(2, round(AT_RANDOM * space.settings.samples)))
    return OptunaSearch(metric=["auc", "return"], mode=["min", "max"], sampler=sampler)


def _other(name: str) -> Searcher:
    if ":" in name:
        return _own(name, Searcher, "sweep.searcher", "")
    try:
        if isinstance(searcher := tune.create_searcher(name, **OBJECTIVE), Searcher):
            return searcher
        raise ValueError("leave the key out for a grid or for random draws")
    except (ValueError, ImportError, AssertionError, TypeError) as error:
        raise UserError(f"sweep.searcher: Tune cannot make the searcher {name!r}: {plugins.describe(error)}") from None


def _own(name: str, kind: type, key: str, known: str) -> Any:
    if ":" not in name:
        raise UserError(f"{key}: there is no {name!r}; choose from {known}, or module:function")
    function = plugins.load(name)
    try:
        made = function()
    except Exception as error:
        raise UserError(f"{key}: {name} failed: {plugins.describe(error)}") from None
    if not isinstance(made, kind):
        raise UserError(f"{key}: {name} must give one of Tune's {kind.__name__} objects, not {type(made).__name__}")
    return made
