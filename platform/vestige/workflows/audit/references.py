"""The reference agents of a log's audit: the user's own, the agent's like, or clones of the log."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from vestige.agents.d3rlpy import Blueprint, clones
from vestige.agents.d3rlpy.scalers import unfitted
from vestige.agents.outside import ANY_COUNT, OutsideAgent
from vestige.records.log_members import LogMembership
from vestige.records.trajectories import Trajectories
from vestige.runtime import plugins
from vestige.runtime.seeds import stream
from vestige.training.d3rlpy.cost import seconds_per_update, wall_time
from vestige.training.d3rlpy.trainer import OfflineTrainer
from vestige.training.own_function import LogFunctionTrainer
from vestige.training.trainer import Spec, Trainer, Training
from vestige.workflows.audit.options import Options, Stream
from vestige_analysis.results import Fields

BUDGET_SECONDS, BUDGETED = 200, 8  # for so many references on a nominal laptop. More of them take longer
CLONE_EPOCHS, FEWEST_UPDATES = 100, 1000
SHARES_OF_TRAINING = ("warmup_steps", "rl_start_step", "T_max", "warmup_tokens", "final_tokens")


def plan_references(
    options: Options, agent: OutsideAgent, lists: LogMembership
) -> tuple[list[tuple[Training, np.ndarray]], Fields]:
    """Each job with the audited episodes that it trains on, and how the references are made."""
    if not options.shadows:
        return [], {"kind": "none"}
    rng = stream(options.seed, Stream.SHADOWS)
    chosen = training_sets(lists, options.shadows, rng)
    specs = {
        n: Spec(f"reference {n + 1}", lists.records(one), int(rng.integers(2**31))) for n, one in enumerate(chosen)
    }
    trainer, about = _trainer(options, agent, lists.records(lists.audited), specs[0].records)
    return [(job, chosen[number][lists.audited]) for number, job in trainer.jobs(specs).items()], about


def training_sets(lists: LogMembership, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """References come in pairs that halve the audited units. Other units make each set as large as the agent's."""
    sizes, audited = np.bincount(lists.units), np.unique(lists.units[lists.audited])
    others, sets = np.setdiff1d(lists.units, audited), list[np.ndarray]()
    while len(sets) < count:
        for half in np.array_split(rng.permutation(audited), 2):
            more = rng.permutation(others)
            more = more[sizes[more].cumsum() <= lists.counts["members"] - sizes[half].sum()]
            sets.append(np.isin(lists.units, [*half, *more]))
    return sets[:count]


def _trainer(options: Options, agent: OutsideAgent, pool: Trajectories, data: Trajectories) -> tuple[Trainer, Fields]:
    if options.train:
        return LogFunctionTrainer(
            plugins.pack(options.train), pool, agent.hints_for_its_like(options.hints), options.probe_seed
        ), {"kind": "trainer"}
    return its_like(options, agent, pool, data)


def its_like(
    options: Options, agent: OutsideAgent, pool: Trajectories, data: Trajectories
) -> tuple[OfflineTrainer, Fields]:
    if agent.training and not agent.stack:
        kind, blueprint, whole = "config", unfitted(agent.training[0], keep_bounds=True), agent.training[1]
    else:
        kind, blueprint = "clones", clone_for(agent.action_space, pool)
        whole = max(FEWEST_UPDATES, CLONE_EPOCHS * int(data.lengths.sum()) // clones.BATCH)
    affordable = int(float(f"{BUDGET_SECONDS / wall_time([1] * BUDGETED, seconds_per_update(blueprint, data)):.2g}"))
    steps = options.train_steps or min(whole or affordable, affordable)
    blueprint = _shortened(blueprint, steps / whole) if steps < whole else blueprint
    return OfflineTrainer(blueprint, steps), {
        "kind": kind,
        "steps": steps,
        "agents_steps": whole * (kind == "config") or None,
    }


def clone_for(space: Any, pool: Trajectories) -> Blueprint:
    choices = int(space.n) if isinstance(space, spaces.Discrete) else 0
    return clones.clone_of(pool, choices if choices < ANY_COUNT else int(pool.steps("actions").max()) + 1)


def _shortened(part: Any, share: float) -> Any:
    """Warm-ups and schedules shrink with the training, or it would end inside them."""
    if not isinstance(part, dict):
        return part
    return {
        key: math.ceil(one * share) if key in SHARES_OF_TRAINING else _shortened(one, share)
        for key, one in part.items()
    }
