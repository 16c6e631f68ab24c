"""The contract that a user's own part must meet, checked by running it in a tiny study."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from rich.console import Console

from vestige.runtime.plugins import KINDS, is_own
from vestige.runtime.run import Run
from vestige.runtime.scheduler import Scheduler
from vestige.runtime.settings import merged
from vestige.runtime.store import Store
from vestige.workflows.studies import KEYS, Layers, plan_study
from vestige_analysis.errors import UserError
from vestige_analysis.results import Fields, Results

TINY: Fields = {"records": {"members": 4, "non_members": 4, "public": 2}, "rollouts": 2, "attacks": ["calibrated"]}
TINY |= {"recipe": {"envs": 8, "frames_per_round": 256, "minibatch": 128, "max_frames": 512}}
TINY_LOG: Fields = {"methods": [], "controls": []}


def checks(kind: str, name: str, settings: Mapping[str, Any], run: Run) -> Iterator[str]:
    """It yields what has held so far, and raises a UserError at the first thing that does not."""
    if kind not in KINDS:
        raise UserError(f"there is no kind of part called {kind!r}; choose from {', '.join(KINDS)}")
    if not is_own(kind, name):
        raise UserError(f"{name} is not a part of your own: name it as module:object, or install its entry point")
    preset, tiny = ("unlearning-smoke", TINY_LOG) if kind in ("method", "auditor") else ("smoke", TINY)
    layers = Layers(merged(*Layers.read(preset, tiny)), merged({KEYS[kind]: name}, settings))
    plan, study = plan_study(layers, lambda notice: None)
    yield "It loads, and its parameters have the declared types."
    if kind == "task":  # opening it has checked this
        yield "A seed always gives the same record."
    found = []
    with run.pool(plan.config) as pool:
        for number in range(2):  # each from an empty store
            pool.store = Store(run.out / str(number))
            pool.store.prepare()
            found.append(_outcome(study.run_study(plan, Scheduler(pool, Console(quiet=True)))[1], name))
    yield "It travels to a worker, runs in a study, and gives answers of the right form."
    if found[0] != found[1]:
        raise UserError(
            f"the {kind} {name} gave other results when the study was run again with the same seed, so a store would "
            "hold one result of many. Draw random numbers only from the generator that Vestige passes in"
        )
    yield "The same seed gives the same results."


def _outcome(private: Results, name: str) -> Any:
    if private.get("methods", {}).get(name, {}).get("diverged"):
        raise UserError(f"the method {name} left weights that are not finite")
    calls = {method: own["called_members"] for method, own in private.get("methods", {}).items()}
    return private["records"], calls, {key: np.asarray(column).tobytes() for key, column in private["signals"].items()}
